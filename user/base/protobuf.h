/* The wire format of Protocol Buffers: a writer into memory, and a reader of it. */
#pragma once

#include "base/vec.h"

/* All zeroes is an empty message. */
struct protobuf {
	VEC(uint8_t) bytes;
};

/* Any integer, enum or bool. A zero is left out, as it is the default. */
void protobuf_number(struct protobuf *out, uint32_t field, uint64_t number);

/* The same for where a zero must be written: a member of a oneof, or an optional field. */
void protobuf_present(struct protobuf *out, uint32_t field, uint64_t number);

void protobuf_fixed64(struct protobuf *out, uint32_t field, uint64_t number);
void protobuf_bytes(struct protobuf *out, uint32_t field, const void *bytes, size_t size);
void protobuf_text(struct protobuf *out, uint32_t field, const char *text);

/* Opens a nested message or a packed list. Give what it returns to protobuf_end(). */
size_t protobuf_begin(struct protobuf *out, uint32_t field);
void protobuf_end(struct protobuf *out, size_t begun);

/* An element of a packed list. */
void protobuf_varint(struct protobuf *out, uint64_t number);

/* Fields that are encoded already. */
void protobuf_append(struct protobuf *out, const void *bytes, size_t size);

void protobuf_release(struct protobuf *out);

/* The bytes that are still to be read. */
struct protobuf_reader {
	const uint8_t *at, *end;
	bool broken; /* it stopped at something malformed or cut short */
};

struct protobuf_field {
	uint32_t id;
	bool delimited;		      /* a string, a message or a packed list */
	uint64_t number;	      /* 0 where delimited */
	struct protobuf_reader bytes; /* empty where not */
};

/* These return false at the end, and on an error. */
bool protobuf_next(struct protobuf_reader *in, struct protobuf_field *field);
bool protobuf_next_varint(struct protobuf_reader *in, uint64_t *number);
