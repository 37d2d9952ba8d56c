#include "source/requests/mark.h"

#include <string.h>

#include "base/text.h"

#define DIGIT_BITS 30

bool mark_read(const struct raw_sample *raw, struct raw_request *mark)
{
	char bytes[sizeof(*mark) + REQUEST_PIECE] = { 0 };
	size_t filled = 0;

	for (uint32_t at = 0; at < raw->length && filled < sizeof(*mark); at++) {
		if (WORD_TAG(raw->words[at]) != WORD_REQUEST)
			continue;
		memcpy(bytes + filled, &raw->words[at], REQUEST_PIECE);
		filled += REQUEST_PIECE;
	}
	memcpy(mark, bytes, sizeof(*mark));
	mark->method[REQUEST_METHOD_MAX - 1] = '\0';
	return mark->plan;
}

static void write_number(uint8_t *to, size_t size, const __u32 digits[REQUEST_DIGITS])
{
	unsigned __int128 number = 0;

	for (size_t at = REQUEST_DIGITS; at--;)
		number = number << DIGIT_BITS | digits[at];
	for (; size--; number >>= 8)
		to[size] = (uint8_t)number;
}

struct span_ids mark_span(const struct raw_request *mark)
{
	struct span_ids ids = { 0 };

	if (mark->span_source == SPAN_OF_SDK) {
		write_number(ids.trace, sizeof(ids.trace), mark->trace_id);
		write_number(ids.span, sizeof(ids.span), mark->span_id);
	} else if (mark->span_source == SPAN_OF_RECORD) {
		memcpy(ids.trace, mark->record.trace_id, sizeof(ids.trace));
		memcpy(ids.span, mark->record.span_id, sizeof(ids.span));
	}
	return ids;
}

/* WSGI hands over the bytes of a path as Latin-1, so a narrow text that is UTF-8 stays as it is. */
static bool is_utf8(const uint8_t *bytes, size_t size)
{
	uint32_t point;

	for (size_t at = 0, length; at < size; at += length)
		if (!(length = utf8_decode(bytes + at, size - at, &point)))
			return false;
	return true;
}

char *mark_target(const struct raw_request *mark, bool is_url)
{
	size_t size = MIN(mark->target_size, sizeof(mark->target)), width = mark->target_width,
	       used = 0;
	bool as_is = width == 1 && is_utf8(mark->target, size);
	char text[4 * REQUEST_TARGET_MAX];

	if (!width || width > sizeof(uint32_t))
		return NULL;
	for (size_t at = 0; at + width <= size; at += width) {
		uint32_t point = 0;

		memcpy(&point, mark->target + at, width);
		if (is_url && point == '?')
			break;
		if (as_is)
			text[used++] = (char)point;
		else
			used += utf8_encode(point, text + used);
	}
	return text_printable_bytes(text, used);
}
