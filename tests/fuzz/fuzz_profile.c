/*
 * Saved profiles: folded text, pprof, gzip and UTF-16. What is accepted is then written, in the
 * format and the shape that the second byte picks.
 */
#include <jansson.h>

#include "aggregate/sum.h"
#include "format/format.h"
#include "format/read.h"
#include "tests/fuzz/harness.h"

static const struct format_ops *const formats[] = {
	&format_pprof,	    &format_folded,   &format_text, &format_json,
	&format_speedscope, &format_perfetto, &format_svg,  &format_html,
};

static void check_profile(const struct profile *profile)
{
	uint64_t total = 0;

	for (size_t id = 0; id < profile_frame_count(profile); id++)
		expect_printable_frame(profile_frame(profile, id));
	for (size_t id = 0; id < profile_labels_count(profile); id++)
		expect_printable_labels(profile_labels(profile, id));
	for (size_t id = 0; id < profile_entry_count(profile); id++) {
		const struct profile_entry *entry = profile_entry(profile, id);

		expect(entry->depth && entry->labels < profile_labels_count(profile));
		expect(!__builtin_add_overflow(total, entry->count, &total));
	}
	expect(total == profile_total(profile) && profile_timed_total(profile) <= total);
	expect_printable(profile_about(profile)->title);
	expect_printable(measure_title(&profile_about(profile)->measure));
}

static void check_output(const struct format_ops *format, const struct input *output,
			 uint64_t total)
{
	struct profile *again;
	struct error error;
	json_t *json;

	if (format == &format_pprof) {
		again = profile_parse(output, &error);
		expect(again && profile_total(again) == total);
		profile_free(again);
	} else if (format == &format_json || format == &format_speedscope) {
		json = json_loadb(output->bytes, output->size, JSON_DECODE_INT_AS_REAL, NULL);
		expect(json);
		json_decref(json);
	} else if (!format->binary) {
		expect(!memchr(output->bytes, '\033', output->size));
	}
}

static void write_profile(struct profile *profile, uint8_t choice)
{
	const struct format_ops *format = formats[choice % ARRAY_SIZE(formats)];
	struct format_options options = {
		.shape = { .processes = choice & 8,
			   .threads = choice & 16,
			   .no_lines = choice & 32,
			   .fold_libraries = choice & 128 },
		.before = choice & 64 && format->compares ? profile : NULL,
	};
	struct input output = { .name = "output" };
	struct error error;
	char *bytes;
	FILE *out = open_memstream(&bytes, &output.size);
	int err = format_write(format, profile, &options, out, &error);

	fclose(out);
	output.bytes = bytes;
	if (!err)
		check_output(format, &output, profile_total(profile));
	free(bytes);
}

/* As `pybpf report` does, with the file given once or twice. */
static void report(const struct profile *profile, uint8_t choice)
{
	struct profile_sum merge = { .options.timeline = true };
	struct error error;
	int err = 0;

	check_profile(profile);
	for (int times = 0; !err && times <= choice >> 7; times++)
		err = sum_add(&merge, profile, "input", &error);
	if (!err && merge.profile && profile_total(merge.profile))
		write_profile(merge.profile, choice);
	sum_release(&merge);
}

static struct input input_of(struct cursor input)
{
	return (struct input){ "input", NULL, (const char *)input.at, fuzz_size(input) };
}

static void read_with(int (*parse)(const struct input *, struct profile *, struct error *),
		      struct cursor bytes)
{
	struct profile *profile = profile_new(&(struct profile_options){ .timeline = true });
	uint8_t choice = cursor_byte(&bytes);
	struct input input = input_of(bytes);
	struct error error = { "" };

	if (parse(&input, profile, &error))
		expect(*error.text);
	else
		report(profile, choice);
	profile_free(profile);
}

static void read_folded(struct cursor input)
{
	read_with(folded_parse, input);
}

static void read_pprof(struct cursor input)
{
	read_with(pprof_parse, input);
}

static void read_any(struct cursor bytes)
{
	bool named = cursor_byte(&bytes) & 1;
	struct input input = input_of(bytes);
	struct error error = { "" };
	struct profile *profile;

	input.sample_type = named ? "cpu" : NULL;
	profile = profile_parse(&input, &error);
	if (profile)
		check_profile(profile);
	else
		expect(*error.text);
	profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct parser parsers[] = {
		{ 'f', read_folded },
		{ 'p', read_pprof },
		{ 'a', read_any },
	};

	return fuzz_one_of(parsers, data, size);
}
