#include "binary/arch.h"

#if defined(__x86_64__)

#define PUSH 0x50
#define RBP 5
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SP_TO_FP "\x48\x89\xe5"
#define SP_TO_BASE "\x48\x89\xe3"
#define SUB_SP_8 "\x48\x83\xec"
#define SUB_SP_32 "\x48\x81\xec"
#define AND_SP_8 "\x48\x83\xe4"
#define AND_SP_32 "\x48\x81\xe4"
#define STORE_BASE_AT_SP "\x48\x89\x1c\x24"
#define STORE_FP_AT_SP_8 "\x48\x89\x6c\x24"

#define FRAME_MAX (1 << 14)
#define FP_SET_WITHIN 32
#define COLD_SPAN_MAX (1 << 16)

#define take(code, bytes) take_bytes(code, bytes, sizeof(bytes) - 1)
#define find(code, bytes) memmem((code).at, (code).end - (code).at, bytes, sizeof(bytes) - 1)

static bool take_bytes(struct cursor *code, const char *bytes, size_t size)
{
	if ((size_t)(code->end - code->at) < size || memcmp(code->at, bytes, size))
		return false;
	code->at += size;
	return true;
}

/* Follows one instruction of a prologue. False for any other. */
static bool follow(struct cursor *code, struct unwind_row *row)
{
	struct cursor ahead = *code;
	bool extended = take(&ahead, "\x41");
	uint8_t pushed = cursor_byte(&ahead) - PUSH;

	if (pushed < 8) {
		*code = ahead;
		row->cfa += 8;
		if (pushed == RBP && !extended)
			row->fp = -row->cfa;
	} else if (take(code, SUB_SP_8)) {
		row->cfa += cursor_byte(code);
	} else if (take(code, SUB_SP_32)) {
		uint32_t size = cursor_fixed(code, 4);

		row->cfa += MIN(size, FRAME_MAX);
	} else if (take(code, STORE_FP_AT_SP_8)) {
		row->fp = cursor_byte(code) - row->cfa;
	} else {
		return take(code, ENDBR64) || take(code, STORE_BASE_AT_SP);
	}
	return true;
}

static bool moves_sp(struct cursor code)
{
	return find(code, SUB_SP_8) || find(code, SUB_SP_32) || find(code, AND_SP_8) ||
	       find(code, AND_SP_32);
}

/* Where the function takes a copy of sp, as a base for the rest of it. */
static const uint8_t *find_copy(struct cursor body, const struct unwind_row *row,
				unsigned int *rule)
{
	const uint8_t *copy = find(body, SP_TO_FP);

	*rule = RULE_FP;
	if (copy && row->fp && copy - body.at < FP_SET_WITHIN)
		return copy;
	*rule = RULE_BASE;
	copy = find(body, SP_TO_BASE SUB_SP_32);
	return copy && !moves_sp((struct cursor){ body.at, copy, false }) ? copy : NULL;
}

void arch_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows)
{
	struct unwind_row row = { .offset = offset, .rule = RULE_SP, .cfa = 8, .ra = -8 };
	struct cursor body = { code, code + size, false };
	const uint8_t *copy;
	unsigned int rule;

	do {
		row.offset = offset + (body.at - code);
		rows_append(rows, row);
	} while (row.cfa < FRAME_MAX && follow(&body, &row));

	copy = find_copy(body, &row, &rule);
	if (row.cfa >= FRAME_MAX || (!copy && (moves_sp(body) || find(body, SP_TO_FP)))) {
		row.rule = RULE_NONE;
	} else if (copy) {
		row.offset = offset + (copy - code) + strlen(SP_TO_FP);
		row.rule = rule;
	}
	rows_append(rows, row);
}

static int by_value(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Bytes that only look like a conditional jump lead anywhere; the real ones keep together. */
bool arch_cold_part(const uint8_t *code, uint32_t size, uint64_t address, uint64_t text_start,
		    uint64_t text_end, uint64_t span[2])
{
	VEC(uint64_t) targets = { 0 };

	for (uint32_t at = 0; at + 6 <= size; at++) {
		uint64_t target;
		int32_t distance;

		if (code[at] != 0x0f || (code[at + 1] & 0xf0) != 0x80)
			continue;
		memcpy(&distance, code + at + 2, sizeof(distance));
		target = address + at + 6 + distance;
		if (target - address >= size && target >= text_start && target < text_end)
			vec_push(&targets, target);
	}
	if (!targets.count)
		return false;
	vec_sort(&targets, by_value);
	span[0] = span[1] = targets.items[targets.count / 2];
	vec_for_each(&targets, target)
		if (*target + COLD_SPAN_MAX - targets.items[targets.count / 2] <
		    2 * COLD_SPAN_MAX) {
			span[0] = MIN(span[0], *target);
			span[1] = MAX(span[1], *target + 1);
		}
	vec_release(&targets);
	return true;
}

#endif
