#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

size_t utf8_encode(uint32_t point, char *out)
{
	size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;

	for (size_t i = length - 1; i > 0; i--, point >>= 6)
		out[i] = 0x80 | (point & 0x3f);
	out[0] = length == 1 ? point : (0xf00 >> length) | point;
	return length;
}

size_t utf8_decode(const void *bytes, size_t size, uint32_t *point)
{
	int length = size ? u8_mbtoucr(point, bytes, size) : 0;

	return MAX(length, 0);
}

/* Where the high byte of each unit is: 0, 1, or -1 if this is no UTF-16. */
static int utf16_high_byte(const uint8_t *bytes, size_t size)
{
	size_t units = MIN(size / 2, 128), zeroes[2] = { 0 };

	if (units && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		return bytes[1] == 0xfe;
	/* With no byte-order mark, it shows in the zero beside each ASCII character. */
	for (size_t i = 0; i < 2 * units; i++)
		zeroes[i % 2] += !bytes[i];
	if (units < 3 || 2 * MAX(zeroes[0], zeroes[1]) <= units)
		return -1;
	return zeroes[1] > zeroes[0];
}

char *text_from_utf16(const void *bytes, size_t size, size_t *length)
{
	int high_byte = utf16_high_byte(bytes, size);
	uint16_t *units;
	uint8_t *text;

	errno = high_byte < 0 ? 0 : EILSEQ;
	if (high_byte < 0 || size % 2)
		return NULL;
	units = memcpy(xcalloc(size / 2 + 1, 2), bytes, size);
	if (!high_byte)
		swab(bytes, units, (ssize_t)size);
	text = u16_to_u8(units, size / 2 + 1, NULL, length);
	--*length;
	explicit_bzero(units, size); /* it may be a secret */
	free(units);
	return (char *)text;
}

static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point < 0xa0);
}

static bool upsets_layout(uint32_t point)
{
	return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

char *text_printable_bytes(const void *bytes, size_t size)
{
	const uint8_t *in = bytes;
	char *text = xmalloc(4 * size + 1), *out = text;

	for (size_t at = 0; at < size;) {
		uint32_t point;
		size_t length = utf8_decode(in + at, size - at, &point);

		if (!length || is_control(point))
			out += sprintf(out, "\\x%02x", length ? point : in[at]);
		else if (upsets_layout(point))
			out += sprintf(out, "\\u%04x", point);
		else
			out = mempcpy(out, in + at, length);
		at += length ? length : 1;
	}
	*out = '\0';
	return xreallocarray(text, out - text + 1, 1);
}

char *text_printable(const char *text)
{
	return text_printable_bytes(text, strlen(text));
}

bool text_same(const char *one, const char *other)
{
	return one && other ? !strcmp(one, other) : one == other;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && !strcmp(text + length - tail, suffix);
}

const char *text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool text_to_number(const char *text, uint64_t low, uint64_t high, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return !errno && !*end && *number >= low && *number <= high;
}

char *text_trim(char *text)
{
	static const char *const spaces[] = { " ", "\t", "\u00a0", "\u200b", "\ufeff", "\x1a" };

	for (size_t i = 0; i < ARRAY_SIZE(spaces);) {
		if (text_starts_with(text, spaces[i])) {
			text += strlen(spaces[i]);
			i = 0;
		} else if (text_ends_with(text, spaces[i])) {
			text[strlen(text) - strlen(spaces[i])] = '\0';
			i = 0;
		} else {
			i++;
		}
	}
	return text;
}
