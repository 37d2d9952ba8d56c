/* Strings, and making those of a target safe to show. */
#pragma once

#include "base/util.h"

/*
 * A copy of `size` bytes that is valid UTF-8 with nothing for a terminal to act on: stray bytes
 * and control characters are spelled \xNN, line separators and direction overrides \uNNNN.
 */
char *text_printable_bytes(const void *bytes, size_t size);
char *text_printable(const char *text);

/* Writes a code point as UTF-8 and returns the length, at most 4. Jansson has the name too. */
size_t utf8_encode(uint32_t point, char *out) __asm__("pybpf_utf8_encode");

/* Reads one code point and returns its length, or 0 where the bytes are not UTF-8. */
size_t utf8_decode(const void *bytes, size_t size, uint32_t *point);

/*
 * A UTF-8 copy, with a NUL after it, of a file that was saved as UTF-16, as Windows does. NULL if
 * it was not; errno is then 0, or EILSEQ if the UTF-16 is damaged.
 */
char *text_from_utf16(const void *bytes, size_t size, size_t *length);

/* Either may be NULL, which is the same only as NULL. */
bool text_same(const char *one, const char *other);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Cuts the space from both ends, in place. No-break spaces count. */
char *text_trim(char *text);

/* What follows the last slash. */
const char *text_basename(const char *path);

/* A whole decimal number from `low` to `high`, with nothing around it. */
bool text_to_number(const char *text, uint64_t low, uint64_t high, uint64_t *number);
