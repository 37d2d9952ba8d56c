#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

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
	static const uint32_t shortest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *in = bytes;
	size_t length;

	if (!size)
		return 0;
	*point = in[0];
	if (in[0] < 0x80)
		return 1;
	length = in[0] < 0xe0 ? 2 : in[0] < 0xf0 ? 3 : 4;
	if (in[0] < 0xc0 || in[0] > 0xf4 || length > size)
		return 0;
	*point &= 0x7f >> length;
	for (size_t i = 1; i < length; i++) {
		if ((in[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (in[i] & 0x3f);
	}
	if (*point < shortest[length] || *point > 0x10ffff || (*point & ~0x7ffu) == 0xd800)
		return 0;
	return length;
}

static uint32_t utf16_unit(const uint8_t *in, bool big_endian)
{
	return in[!big_endian] << 8 | in[big_endian];
}

char *text_from_utf16(const void *bytes, size_t size, bool big_endian, size_t *length)
{
	char *text = xmalloc(size / 2 * 3 + 1), *out = text;
	const uint8_t *in = bytes;

	for (size_t at = 0; at + 1 < size; at += 2) {
		uint32_t point = utf16_unit(in + at, big_endian);
		uint32_t next = at + 3 < size ? utf16_unit(in + at + 2, big_endian) : 0;

		if ((point & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
			point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
			at += 2;
		}
		out += utf8_encode(point, out);
	}
	*out = '\0';
	*length = out - text;
	return text;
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
