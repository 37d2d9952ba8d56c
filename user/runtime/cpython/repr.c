#include "runtime/cpython/repr.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "runtime/cpython/str.h"

#define DEPTH_MAX 4
#define ITEMS_MAX 32
#define CHARACTERS_MAX 128
#define DIGITS_MAX 12	/* of 30 bits: over 100 decimal ones */
#define LENGTH_SOFT 256 /* past this, no further item is begun */

struct writer {
	const struct cpython_heap *heap;
	VEC(char) text;
	int depth;
};

PRINTF(2) static void put(struct writer *writer, const char *format, ...)
{
	char piece[128];
	va_list args;

	va_start(args, format);
	vsnprintf(piece, sizeof(piece), format, args);
	va_end(args);
	for (const char *at = piece; *at; at++)
		vec_push(&writer->text, *at);
}

static bool put_int(struct writer *writer, uint64_t object)
{
	const uint32_t billion = 1000000000;
	uint32_t digits[DIGITS_MAX] = { 0 }, groups[DIGITS_MAX + 2];
	size_t used = 0;
	bool negative;
	ssize_t count = cpython_digits(writer->heap, object, digits, DIGITS_MAX, &negative);

	if (count < 0)
		return false;
	if (count > DIGITS_MAX) {
		put(writer, "<int of about %zd digits>", (ssize_t)((double)count * 30 * log10(2)));
		return true;
	}
	do {
		uint64_t rest = 0;

		for (ssize_t at = count - 1; at >= 0; at--) {
			rest = rest << 30 | (digits[at] & ((1 << 30) - 1));
			digits[at] = rest / billion;
			rest %= billion;
		}
		groups[used++] = rest;
		while (count && !digits[count - 1])
			count--;
	} while (count);
	put(writer, "%s%u", negative ? "-" : "", groups[--used]);
	while (used)
		put(writer, "%09u", groups[--used]);
	return true;
}

/* The fewest digits that read back the same. */
static bool put_float(struct writer *writer, uint64_t object)
{
	int decimals = 0, exponent;
	char text[32];
	double value;

	if (!cpython_float(writer->heap, object, &value))
		return false;
	if (!isfinite(value)) {
		put(writer, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
		return true;
	}
	for (;; decimals++) {
		snprintf(text, sizeof(text), "%.*e", decimals, value);
		if (decimals == 16 || strtod(text, NULL) == value)
			break;
	}
	exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
	if (exponent < -4 || exponent >= 16)
		put(writer, "%s", text);
	else
		put(writer, "%.*f", MAX(decimals - exponent, 1), value);
	return true;
}

static void put_character(struct writer *writer, uint32_t point, char quote, bool is_bytes)
{
	char utf8[5] = "";

	if (point == '\\' || point == (uint32_t)quote)
		put(writer, "\\%c", point);
	else if (point == '\n' || point == '\r' || point == '\t')
		put(writer, "\\%c", point == '\n' ? 'n' : point == '\r' ? 'r' : 't');
	else if (point < ' ' || (point >= 0x7f && (is_bytes || point <= 0xa0)))
		put(writer, "\\x%02x", point);
	else if (point >= 0xd800 && point <= 0xdfff)
		put(writer, "\\u%04x", point);
	else if (utf8_encode(point <= 0x10ffff ? point : 0xfffd, utf8))
		put(writer, "%s", utf8);
}

static bool put_quoted(struct writer *writer, const struct cpython_characters *text, bool is_bytes)
{
	size_t count = MIN(text->count, CHARACTERS_MAX);
	uint32_t points[CHARACTERS_MAX] = { 0 };
	bool single = false, twin = false;
	uint8_t raw[4 * CHARACTERS_MAX];
	char quote;

	if (!text->width || text->width > 4 ||
	    memory_read(&writer->heap->instance->memory, text->address, raw, count * text->width))
		return false;
	for (size_t at = 0; at < count; at++) {
		memcpy(&points[at], raw + at * text->width, text->width);
		single |= points[at] == '\'';
		twin |= points[at] == '"';
	}
	quote = single && !twin ? '"' : '\'';
	put(writer, "%s%c", is_bytes ? "b" : "", quote);
	for (size_t at = 0; at < count; at++)
		put_character(writer, points[at], quote, is_bytes);
	put(writer, "%c%s", quote, count < text->count ? "..." : "");
	return true;
}

static bool put_str(struct writer *writer, uint64_t object)
{
	struct cpython_characters text;

	return cpython_str_locate(writer->heap->instance, object, &text) &&
	       put_quoted(writer, &text, false);
}

static bool put_bytes(struct writer *writer, uint64_t object)
{
	const struct cpython_layout *layout = &writer->heap->instance->interpreter->layout.cpython;
	struct cpython_characters text = {
		.address = object + layout->bytes_data,
		.count = cpython_word(writer->heap, object + layout->bytes_size),
		.width = 1,
	};

	return put_quoted(writer, &text, true);
}

static void put_value(struct writer *writer, uint64_t object);

/* An item is one value, or a key and a value. */
static void put_items(struct writer *writer, const address_list *values, size_t stride,
		      size_t total)
{
	size_t shown = 0;

	writer->depth++;
	for (; shown < values->count / stride && writer->depth <= DEPTH_MAX &&
	       writer->text.count < LENGTH_SOFT;
	     shown++) {
		for (size_t part = 0; part < stride; part++) {
			put(writer, "%s", part ? ": " : shown ? ", " : "");
			put_value(writer, values->items[shown * stride + part]);
		}
	}
	writer->depth--;
	if (shown < total)
		put(writer, "%s...", shown ? ", " : "");
}

static bool put_sequence(struct writer *writer, uint64_t object, enum object_kind kind,
			 const char *type)
{
	const char *brackets = kind == OBJECT_TUPLE ? "()" : kind == OBJECT_LIST ? "[]" : "{}";
	address_list items = { 0 };
	ssize_t total = cpython_items(writer->heap, object, ITEMS_MAX, &items);
	bool named = kind == OBJECT_SET && (!total || strcmp(type, "set"));

	if (total >= 0 && named)
		put(writer, "%s(", type);
	if (total > 0 || (!total && !named)) {
		put(writer, "%c", brackets[0]);
		put_items(writer, &items, 1, total);
		put(writer, "%s%c", kind == OBJECT_TUPLE && total == 1 ? "," : "", brackets[1]);
	}
	if (total >= 0 && named)
		put(writer, ")");
	vec_release(&items);
	return total >= 0;
}

static bool put_dict(struct writer *writer, uint64_t object)
{
	entry_list entries = { 0 };
	address_list values = { 0 };
	ssize_t total = cpython_entries(writer->heap, object, ITEMS_MAX, &entries);

	vec_for_each(&entries, entry) {
		vec_push(&values, entry->key);
		vec_push(&values, entry->value);
	}
	if (total >= 0) {
		put(writer, "{");
		put_items(writer, &values, 2, total);
		put(writer, "}");
	}
	vec_release(&values);
	vec_release(&entries);
	return total >= 0;
}

static bool put_known(struct writer *writer, uint64_t object)
{
	struct cpython_type type;
	enum object_kind kind = cpython_kind(writer->heap, object, &type);
	int64_t truth;

	switch (kind) {
	case OBJECT_UNREADABLE:
		return false;
	case OBJECT_NONE:
		put(writer, "None");
		return true;
	case OBJECT_BOOL:
		if (!cpython_int(writer->heap, object, &truth))
			return false;
		put(writer, "%s", truth ? "True" : "False");
		return true;
	case OBJECT_INT:
		return put_int(writer, object);
	case OBJECT_FLOAT:
		return put_float(writer, object);
	case OBJECT_STR:
		return put_str(writer, object);
	case OBJECT_BYTES:
		return put_bytes(writer, object);
	case OBJECT_TUPLE:
	case OBJECT_LIST:
	case OBJECT_SET:
		return put_sequence(writer, object, kind, type.name);
	case OBJECT_DICT:
		return put_dict(writer, object);
	default:
		put(writer, "<%s at %#" PRIx64 ">", type.name, object);
		return true;
	}
}

static void put_value(struct writer *writer, uint64_t object)
{
	if (!put_known(writer, object))
		put(writer, "<unreadable>");
}

char *cpython_repr(const struct cpython_heap *heap, uint64_t object)
{
	struct writer writer = { .heap = heap };
	char *text;

	put_value(&writer, object);
	text = text_printable_bytes(writer.text.items, writer.text.count);
	vec_release(&writer.text);
	return text;
}
