#include "model/span.h"

#include <stdio.h>
#include <string.h>

bool span_is_set(const struct span_ids *ids)
{
	return memcmp(ids, &(struct span_ids){ 0 }, sizeof(*ids)) != 0;
}

static void write_hex(char *to, const uint8_t *bytes, size_t count)
{
	for (size_t at = 0; at < count; at++)
		snprintf(to + 2 * at, 3, "%02x", bytes[at]);
}

struct span_texts span_format(const struct span_ids *ids)
{
	struct span_texts texts;

	write_hex(texts.trace, ids->trace, sizeof(ids->trace));
	write_hex(texts.span, ids->span, sizeof(ids->span));
	return texts;
}

static bool read_hex(const char *text, uint8_t *bytes, size_t count)
{
	if (strlen(text) != 2 * count || strspn(text, "0123456789abcdef") != 2 * count)
		return false;
	for (size_t at = 0; at < count; at++)
		bytes[at] = strtoul((char[]){ text[2 * at], text[2 * at + 1], '\0' }, NULL, 16);
	return true;
}

bool span_parse(const char *trace, const char *span, struct span_ids *ids)
{
	return read_hex(trace, ids->trace, sizeof(ids->trace)) &&
	       read_hex(span, ids->span, sizeof(ids->span)) && span_is_set(ids);
}
