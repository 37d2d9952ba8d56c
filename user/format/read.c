#include "format/read.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/gzip.h"
#include "base/text.h"

#define SNIFF_SIZE 256
#define NOT_A_PROFILE "pybpf reads pprof and folded stacks: record with -o FILE.pb.gz to keep one."

enum frame_kind frame_kind_of_file(const char *file)
{
	static const char *const endings[] = { ".py", ".pyx", ".pyw", ".pyc", ".pxi", ">" };

	for (size_t i = 0; file && i < ARRAY_SIZE(endings); i++)
		if (text_ends_with(file, endings[i]))
			return FRAME_PYTHON;
	return FRAME_NATIVE;
}

static bool starts_with(const struct input *input, const char *prefix)
{
	return input->size >= strlen(prefix) && !memcmp(input->bytes, prefix, strlen(prefix));
}

/* Names may hold control characters too, so a first line that ends in a count settles it. */
static bool is_binary(const struct input *input)
{
	const uint8_t *bytes = (const uint8_t *)input->bytes;
	size_t controls = 0, end = 0, digits;

	for (size_t i = 0; i < MIN(input->size, SNIFF_SIZE); i++)
		controls += bytes[i] < ' ' && bytes[i] != '\033' && !isspace(bytes[i]);
	if (controls < 2)
		return false;
	while (end < input->size && bytes[end] && bytes[end] != '\n' && bytes[end] != '\r')
		end++;
	for (digits = end; digits && isdigit(bytes[digits - 1]);)
		digits--;
	return digits == end || !digits || bytes[digits - 1] != ' ';
}

/* What users may well try, and a line number would not explain. */
static const char *other_format(const struct input *input)
{
	static const char *const signatures[][2] = {
		{ "<!DOCTYPE", "a page" },
		{ "<!doctype", "a page" },
		{ "<?xml", "a picture" },
		{ "<svg", "a picture" },
		{ "{\"", "JSON" },
		{ "{\n", "JSON" },
		{ "MOJ", "in Austin's binary format, which mojo2austin turns into text" },
		{ "PERFILE2", "perf's data, which stackcollapse-perf.pl folds" },
		{ "PK\3\4", "a zip archive" },
		{ "\3757zXZ", "compressed with xz" },
		{ "\x28\xb5\x2f\xfd", "compressed with zstd" },
		{ "\x1f\x8b", "compressed twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (starts_with(input, signatures[i][0]))
			return signatures[i][1];
	return NULL;
}

static int parse_plain(const struct input *input, struct profile *profile, struct error *error)
{
	struct input decoded = { .name = input->name };
	char *text = text_from_utf16(input->bytes, input->size, &decoded.size);
	int result;

	if (text) {
		decoded.bytes = text;
		result = folded_parse(&decoded, profile, error);
		free(text);
		return result;
	}
	if (errno)
		return error_set(
			error, -EBADMSG,
			"%s is truncated or corrupt: it has half a UTF-16 character\nCopy it again.",
			input->name);
	result = (is_binary(input) ? pprof_parse : folded_parse)(input, profile, error);
	if (result && other_format(input))
		return error_set(error, result, "%s is %s\n" NOT_A_PROFILE, input->name,
				 other_format(input));
	return result;
}

static int parse_gzipped(const struct input *input, struct profile *profile, struct error *error)
{
	struct input plain = *input;
	char *bytes;
	int result = gzip_expand(input->bytes, input->size, READ_EXPANDED_MAX, &bytes, &plain.size);

	if (result == -EFBIG)
		return error_set(
			error, result,
			"%s expands past the limit of %d MiB\nSplit it into smaller files.",
			input->name, READ_EXPANDED_MAX >> 20);
	if (result)
		return error_set(error, result, "%s is %s\nCopy or record it again.", input->name,
				 result == -ENODATA ? "truncated: its gzip stream ends early"
						    : "corrupt: its gzip stream is damaged");
	plain.bytes = bytes;
	result = parse_plain(&plain, profile, error);
	free(bytes);
	return result;
}

struct profile *profile_parse(const struct input *input, struct error *error)
{
	struct profile *profile = profile_new(&(struct profile_options){ .timeline = true });
	bool gzipped = gzip_recognise(input->bytes, input->size);

	if (!(gzipped ? parse_gzipped : parse_plain)(input, profile, error))
		return profile;
	profile_free(profile);
	return NULL;
}

/* *bytes is for free(), even after a failure. */
static int read_all(int fd, char **bytes, size_t *size)
{
	size_t capacity = 0, expected;
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	expected = S_ISREG(status.st_mode) ? status.st_size : 0;
	while (MAX(*size, expected) <= READ_FILE_MAX) {
		ssize_t got;

		if (*size == capacity) {
			capacity = MIN(MAX(2 * capacity, expected + 4096), READ_FILE_MAX + 1);
			*bytes = xreallocarray(*bytes, capacity, 1);
		}
		got = TEMP_FAILURE_RETRY(read(fd, *bytes + *size, capacity - *size));
		if (got <= 0)
			return got ? -errno : 0;
		*size += got;
	}
	return -EFBIG;
}

struct profile *profile_read(const char *path, const char *sample_type, struct error *error)
{
	bool piped = !strcmp(path, "-");
	struct input input = { .name = piped ? "stdin" : path, .sample_type = sample_type };
	int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct profile *profile = NULL;
	char *bytes = NULL;
	int result = fd < 0 ? -errno : read_all(fd, &bytes, &input.size);

	if (fd >= 0 && !piped)
		close(fd);
	input.bytes = bytes;
	if (result == -EFBIG)
		error_format(error, "%s is over the limit of %d MiB\nSplit it into smaller files.",
			     input.name, READ_FILE_MAX >> 20);
	else if (result)
		error_set(error, result, "cannot read %s: %m\nCheck the path and its permissions.",
			  input.name);
	else if (bytes)
		profile = profile_parse(&input, error);
	free(bytes);
	return profile;
}
