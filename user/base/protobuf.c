#include "base/protobuf.h"

#include <endian.h>
#include <string.h>

#define VARINT_MAX 10

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_DELIMITED = 2,
	WIRE_FIXED32 = 5
};

static size_t varint_encode(uint8_t *out, uint64_t number)
{
	size_t length = 0;

	for (; number >= 0x80; number >>= 7)
		out[length++] = number | 0x80;
	out[length++] = number;
	return length;
}

void protobuf_append(struct protobuf *out, const void *bytes, size_t size)
{
	vec_reserve(&out->bytes, out->bytes.count + size);
	if (size)
		memcpy(out->bytes.items + out->bytes.count, bytes, size);
	out->bytes.count += size;
}

void protobuf_varint(struct protobuf *out, uint64_t number)
{
	vec_reserve(&out->bytes, out->bytes.count + VARINT_MAX);
	out->bytes.count += varint_encode(out->bytes.items + out->bytes.count, number);
}

static void tag(struct protobuf *out, uint32_t field, enum wire_type type)
{
	protobuf_varint(out, (uint64_t)field << 3 | type);
}

void protobuf_present(struct protobuf *out, uint32_t field, uint64_t number)
{
	tag(out, field, WIRE_VARINT);
	protobuf_varint(out, number);
}

void protobuf_number(struct protobuf *out, uint32_t field, uint64_t number)
{
	if (number)
		protobuf_present(out, field, number);
}

void protobuf_fixed64(struct protobuf *out, uint32_t field, uint64_t number)
{
	number = htole64(number);
	tag(out, field, WIRE_FIXED64);
	protobuf_append(out, &number, sizeof(number));
}

void protobuf_bytes(struct protobuf *out, uint32_t field, const void *bytes, size_t size)
{
	tag(out, field, WIRE_DELIMITED);
	protobuf_varint(out, size);
	protobuf_append(out, bytes, size);
}

void protobuf_text(struct protobuf *out, uint32_t field, const char *text)
{
	protobuf_bytes(out, field, text, strlen(text));
}

/* Most messages are short, so one byte is left for the length, and a longer one makes room. */
size_t protobuf_begin(struct protobuf *out, uint32_t field)
{
	tag(out, field, WIRE_DELIMITED);
	protobuf_varint(out, 0);
	return out->bytes.count;
}

void protobuf_end(struct protobuf *out, size_t begun)
{
	uint8_t prefix[VARINT_MAX];
	size_t size = out->bytes.count - begun, extra = varint_encode(prefix, size) - 1;

	if (extra) {
		protobuf_append(out, prefix, extra);
		memmove(out->bytes.items + begun + extra, out->bytes.items + begun, size);
	}
	memcpy(out->bytes.items + begun - 1, prefix, extra + 1);
}

void protobuf_release(struct protobuf *out)
{
	vec_release(&out->bytes);
}

static bool reader_break(struct protobuf_reader *in)
{
	in->broken = true;
	in->at = in->end;
	return false;
}

bool protobuf_next_varint(struct protobuf_reader *in, uint64_t *number)
{
	if (in->at == in->end)
		return false;
	*number = 0;
	for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		uint8_t byte = *in->at++;

		*number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return reader_break(in);
}

static bool next_fixed(struct protobuf_reader *in, size_t size, uint64_t *number)
{
	if (size > (size_t)(in->end - in->at))
		return reader_break(in);
	for (size_t i = 0; i < size; i++)
		*number |= (uint64_t)*in->at++ << 8 * i;
	return true;
}

bool protobuf_next(struct protobuf_reader *in, struct protobuf_field *field)
{
	uint64_t key, size;

	if (!protobuf_next_varint(in, &key))
		return false;
	if (!(key >> 3) || key > UINT32_MAX)
		return reader_break(in);
	*field = (struct protobuf_field){ .id = key >> 3 };
	switch (key & 7) {
	case WIRE_VARINT:
		return protobuf_next_varint(in, &field->number) || reader_break(in);
	case WIRE_FIXED64:
		return next_fixed(in, 8, &field->number);
	case WIRE_FIXED32:
		return next_fixed(in, 4, &field->number);
	case WIRE_DELIMITED:
		if (!protobuf_next_varint(in, &size) || size > (size_t)(in->end - in->at))
			return reader_break(in);
		field->delimited = true;
		field->bytes = (struct protobuf_reader){ in->at, in->at + size, false };
		in->at += size;
		return true;
	default:
		return reader_break(in);
	}
}
