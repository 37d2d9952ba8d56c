/* The profile store, the readers under damage, and the times of --since and --until. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "aggregate/sum.h"
#include "base/clock.h"
#include "base/gzip.h"
#include "format/format.h"
#include "format/pprof.h"
#include "format/read.h"

#include <cmocka.h>

#define START_NS (5 * NS_PER_S)
#define WALL_NS (1700000000 * NS_PER_S)

static struct frame frames[] = {
	{ .name = "A.f", .file = "é/a.py", .path = "/srv/é/a.py", .line = 7, .first_line = 5 },
	{ .name = "g", .file = "b.py", .path = "b.py", .flags = FRAME_JIT | FRAME_INLINED },
	{ .name = "0x1a",
	  .file = "libz.so",
	  .path = "/lib/libz.so",
	  .build_id = "ab12",
	  .offset = 0x1a,
	  .kind = FRAME_NATIVE },
	{ .name = "stub", .kind = FRAME_NATIVE, .flags = FRAME_JIT },
	{ .name = "schedule", .kind = FRAME_KERNEL },
	{ .name = "[gc]", .kind = FRAME_MARKER },
};

static void add(struct profile *profile, struct frame *frame, uint64_t count)
{
	profile_add(profile, &(struct sample){ .count = count, .stack = { &frame, 1 } });
}

static void test_equal_frames_are_one(void **state)
{
	struct profile *profile = profile_new(NULL);
	struct frame twin = frames[0], moved = frames[0];

	moved.line++;
	add(profile, &frames[0], 1);
	add(profile, &twin, 2);
	add(profile, &moved, 4);
	assert_int_equal(profile_entry_count(profile), 2);
	assert_int_equal(profile_entry(profile, 0)->count, 3);
	assert_int_equal(profile_tick_count(profile), 0);
	profile_free(profile);
}

static void test_spans_are_bounded_and_no_part_of_the_key(void **state)
{
	struct profile *profile = profile_new(NULL);
	struct sample sample = { .count = 2, .stack = { &(struct frame *){ &frames[0] }, 1 } };

	for (uint32_t span = 1; span <= PROFILE_LINKS_MAX + 10; span++) {
		memcpy(sample.span.span, &span, sizeof(span));
		profile_add(profile, &sample);
	}
	sample.span = profile_link(profile, 1)->span;
	profile_add(profile, &sample);
	assert_int_equal(profile_entry_count(profile), 1);
	assert_int_equal(profile_total(profile), 2 * (PROFILE_LINKS_MAX + 11));
	assert_int_equal(profile_link_count(profile), PROFILE_LINKS_MAX);
	assert_int_equal(profile_link(profile, 1)->count, 4);
	assert_int_equal(profile_unlinked(profile, 0), 20);
	profile_free(profile);
}

static void test_a_memo_does_not_outlive_its_profile(void **state)
{
	for (size_t first = 0; first < 2; first++) {
		struct profile *profile = profile_new(NULL);

		add(profile, &frames[first], 1);
		add(profile, &frames[!first], 1);
		assert_string_equal(
			profile_frame(profile, profile_entry(profile, 0)->frames[0])->name,
			frames[first].name);
		profile_free(profile);
	}
}

static void test_a_full_profile_keeps_its_total(void **state)
{
	struct profile *profile = profile_new(&(struct profile_options){ .stacks_max = 2 });

	for (size_t i = 0; i < 4; i++)
		add(profile, &frames[i], 1 << i);
	add(profile, &frames[0], 16);
	assert_int_equal(profile_total(profile), 31);
	assert_int_equal(profile_overflow(profile), 12);
	assert_int_equal(profile_entry_count(profile), 3);
	assert_string_equal(profile_frame(profile, profile_entry(profile, 2)->frames[0])->name,
			    "[truncated]");
	profile_free(profile);
}

static void test_a_full_timeline_keeps_counting(void **state)
{
	struct profile *profile = profile_new(&(struct profile_options){ .timeline = true });

	for (size_t i = 0; i < PROFILE_TICKS_MAX + 5; i++)
		add(profile, &frames[0], 1);
	assert_int_equal(profile_timed_total(profile), PROFILE_TICKS_MAX);
	assert_int_equal(profile_total(profile), PROFILE_TICKS_MAX + 5);
	profile_free(profile);
}

/* A profile with something of everything, as pprof that is not compressed. */
static char *example_pprof(size_t *size)
{
	struct profile *profile = profile_new(&(struct profile_options){ .timeline = true });
	struct frame *stack[ARRAY_SIZE(frames)];
	struct labels labels = { 0 };
	char *written, *plain;
	FILE *out = open_memstream(&written, size);

	*profile_info(profile) =
		(struct profile_info){ .measure = mode_measure(MODE_GIL, NS_PER_MS),
				       .start_wall_ns = WALL_NS,
				       .start_ns = START_NS,
				       .duration_ns = NS_PER_S,
				       .title = xstrdup("app.py") };
	labels_set_number(&labels, LABEL_PID, 12);
	labels_set_number(&labels, LABEL_TID, 13);
	labels_set_text(&labels, LABEL_THREAD, "Main");
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		stack[i] = &frames[i];
		profile_add(profile, &(struct sample){ .time_ns = START_NS + i * NS_PER_MS,
						       .count = i + 1,
						       .stack = { stack, i + 1 },
						       .labels = &labels });
	}
	profile_add_event(profile, &(struct thread_event){ .kind = EVENT_GC,
							   .time_ns = START_NS + 9,
							   .duration_ns = 77,
							   .reason = WAIT_GIL,
							   .holder = { 14, { stack + 1, 3 } },
							   .collection.generation = 2,
							   .stack = { stack, 2 },
							   .labels = &labels });
	assert_int_equal(
		format_write(&format_pprof, profile, &(struct format_options){ 0 }, out, NULL), 0);
	fclose(out);
	assert_int_equal(gzip_expand(written, *size, 1 << 20, &plain, size), 0);
	free(written);
	labels_release(&labels);
	profile_free(profile);
	return plain;
}

static void test_pprof_keeps_everything(void **state)
{
	struct input input = { .name = "example" };
	const struct labels *attributes;
	struct profile *profile;
	struct error error;

	input.bytes = example_pprof(&input.size);
	profile = profile_parse(&input, &error);
	assert_non_null(profile);
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		/* Only a frame that is the same in every field is found again. */
		assert_int_equal(profile_put_frame(profile, &frames[i]), i);
		assert_int_equal(profile_tick(profile, i)->time_ns, WALL_NS + i * NS_PER_MS);
		assert_int_equal(profile_tick(profile, i)->count, i + 1);
	}
	assert_int_equal(profile_labels(profile, 0)->list.count, 3);
	assert_int_equal(profile_event(profile, 0)->kind, EVENT_GC);
	assert_int_equal(profile_event(profile, 0)->time_ns, WALL_NS + 9);
	assert_int_equal(profile_event(profile, 0)->duration_ns, 77);
	attributes = &profile_event(profile, 0)->attributes;
	assert_string_equal(labels_find(attributes, "reason")->text, "gil");
	assert_int_equal(labels_find(attributes, "generation")->number, 2);
	assert_int_equal(profile_event(profile, 0)->thread_count, 1);
	assert_int_equal(profile_event(profile, 0)->threads[0].tid, 14);
	assert_int_equal(profile_event_frame_count(profile_event(profile, 0)), 5);
	assert_memory_equal(profile_event(profile, 0)->frames, ((uint32_t[]){ 0, 1, 1, 2, 3 }), 20);
	assert_int_equal(measure_mode(&profile_about(profile)->measure), MODE_GIL);
	assert_string_equal(profile_about(profile)->title, "app.py");
	profile_free(profile);
	free((void *)input.bytes);
}

/* Returns whether it was accepted. Then it must merge without loss, and every writer take it. */
static bool try_input(const char *bytes, size_t size, FILE *sink)
{
	static const struct format_ops *const formats[] = {
		&format_folded, &format_text,	    &format_json,     &format_svg,
		&format_pprof,	&format_speedscope, &format_perfetto,
	};
	struct input input = { .name = "damaged", .bytes = xmemdup(bytes, size), .size = size };
	struct format_options options = { .shape.threads = size % 2 };
	struct profile_sum merge = { .options.timeline = true };
	struct error error = { "" };
	struct profile *profile = profile_parse(&input, &error);
	bool accepted = profile && !sum_add(&merge, profile, input.name, &error);

	if (accepted)
		assert_int_equal(profile_total(merge.profile), profile_total(profile));
	else
		assert_non_null(strstr(error.text, "damaged"));
	for (size_t i = 0; accepted && i < ARRAY_SIZE(formats); i++)
		assert_int_equal(format_write(formats[i], merge.profile, &options, sink, &error),
				 0);
	sum_release(&merge);
	profile_free(profile);
	free((void *)input.bytes);
	return accepted;
}

static void damage(const char *bytes, size_t size)
{
	FILE *sink = fopen("/dev/null", "we");
	size_t accepted = 0, rounds = 1000;
	unsigned int seed = 1;

	assert_non_null(sink);
	for (size_t cut = 0; cut < size; cut++)
		try_input(bytes, cut, sink);
	assert_true(size > 0);
	for (size_t round = 0; size && round < rounds; round++) {
		char *copy = xmemdup(bytes, size);

		for (size_t changes = 1 + round % 3; changes--;)
			copy[rand_r(&seed) % size] =
				round % 2 ? rand_r(&seed) : bytes[rand_r(&seed) % size];
		accepted += try_input(copy, size, sink);
		free(copy);
	}
	assert_in_range(accepted, rounds / 20, rounds - rounds / 20);
	fclose(sink);
}

/* Taken for ordinary labels, they would be written back as the timeline of other samples. */
static void test_our_labels_are_known_without_our_comment(void **state)
{
	struct input input = { .name = "example" };
	char *bytes = example_pprof(&input.size);
	struct profile *with, *without;
	struct error error;

	input.bytes = bytes;
	with = profile_parse(&input, &error);
	*(char *)memmem(bytes, input.size, PPROF_SIGNATURE, strlen(PPROF_SIGNATURE)) = '#';
	without = profile_parse(&input, &error);
	assert_int_equal(profile_total(without), profile_total(with));
	assert_int_equal(profile_tick_count(without), profile_tick_count(with));
	assert_int_equal(profile_event_count(without), profile_event_count(with));
	assert_int_equal(profile_labels_count(without), profile_labels_count(with));
	profile_free(with);
	profile_free(without);
	free(bytes);
}

static void test_damaged_pprof(void **state)
{
	size_t size;
	char *bytes = example_pprof(&size);

	damage(bytes, size);
	free(bytes);
}

static void test_damaged_folded(void **state)
{
	static const char text[] = "# austin: 3\n# mode: cpu\nP1;T0:2;a.py:f:3;:GC: 20\n"
				   "tid:5;b.so:x::y:0 1\r\n[thread é];f (a.py:1)_[j];g_[k] 7\n";

	damage(text, sizeof(text) - 1);
}

static void test_times_of_day(void **state)
{
	/* 01:00 on the morning after the clocks went forward, in a zone that is then at UTC+2. */
	const uint64_t now = 1743375600 * NS_PER_S, minute = 60 * NS_PER_S;
	struct time_range range;
	struct error error;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	assert_string_equal(moment_text(now), "2025-03-31 01:00:00");
	assert_int_equal(time_range_parse("23:50", "00:10", now, &range, &error), 0);
	assert_int_equal(range.since_ns, now - 70 * minute);
	assert_int_equal(range.until_ns, now - 50 * minute);
	assert_int_equal(time_range_parse("00:55", "01:05", now, &range, &error), 0);
	assert_int_equal(range.until_ns, now + 5 * minute);
	assert_int_equal(time_range_parse("01:30", NULL, now, &range, &error), 0);
	assert_int_equal(range.since_ns, now - (22 * 60 + 30) * minute);
	assert_int_equal(time_range_parse("2025-03-30T23:00:00.5Z", "", now, &range, &error), 0);
	assert_int_equal(range.since_ns, now + NS_PER_S / 2);
	assert_int_equal(time_range_parse("2025-02-30", NULL, now, &range, &error), -EINVAL);
	assert_int_equal(time_range_parse("25:00", NULL, now, &range, &error), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_equal_frames_are_one),
		cmocka_unit_test(test_spans_are_bounded_and_no_part_of_the_key),
		cmocka_unit_test(test_a_memo_does_not_outlive_its_profile),
		cmocka_unit_test(test_a_full_profile_keeps_its_total),
		cmocka_unit_test(test_a_full_timeline_keeps_counting),
		cmocka_unit_test(test_pprof_keeps_everything),
		cmocka_unit_test(test_our_labels_are_known_without_our_comment),
		cmocka_unit_test(test_damaged_pprof),
		cmocka_unit_test(test_damaged_folded),
		cmocka_unit_test(test_times_of_day),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
