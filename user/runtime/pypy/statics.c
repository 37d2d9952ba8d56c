#include "runtime/pypy/statics.h"

#include <string.h>

#include "runtime/pypy/code_ranges.h"

#define CANDIDATES_MAX 16
#define RELATIVE_SIZE 7 /* of an instruction with a prefix, an opcode and a relative operand */
#define NEAR 40

#define OPCODE_LOAD 0x8b
#define OPCODE_LEA 0x8d
#define OPCODE_TEST 0x85

/* Bytes that look like code need not be, so each answer is that of a majority. */
struct poll {
	struct {
		uint64_t address;
		unsigned int votes;
	} candidates[CANDIDATES_MAX];
	unsigned int total;
};

struct search {
	struct section bss;
	struct poll codemap, gil;
	struct code_ranges ranges;
};

static void poll_vote(struct poll *poll, uint64_t address)
{
	poll->total++;
	for (size_t at = 0; at < CANDIDATES_MAX; at++) {
		if (!poll->candidates[at].votes || poll->candidates[at].address == address) {
			poll->candidates[at].address = address;
			poll->candidates[at].votes++;
			return;
		}
	}
}

static uint64_t poll_winner(const struct poll *poll)
{
	for (size_t at = 0; at < CANDIDATES_MAX; at++)
		if (poll->candidates[at].votes > MAX(poll->total / 2, 1))
			return poll->candidates[at].address;
	return 0;
}

static bool is_wide_prefix(uint8_t byte)
{
	return (byte & 0xf8) == 0x48;
}

/* What the operand whose ModRM byte is at `at` points to, if it is relative to %rip; or 0. */
static uint64_t operand(const struct window *window, const uint8_t *at)
{
	int32_t distance;

	if ((*at & 0xc7) != 0x05)
		return 0;
	memcpy(&distance, at + 1, sizeof(distance));
	return window->address + (at - window->bytes) + 1 + sizeof(distance) + distance;
}

/* mov $7, REG: a search of the skip list starts at its top level. */
static bool has_top_level(const uint8_t *around)
{
	for (const uint8_t *at = around - NEAR; at < around + NEAR; at++)
		if ((at[0] & 0xf8) == 0xb8 && !memcmp(at + 1, "\x07\0\0", 4))
			return true;
	return false;
}

/* mov (NODE,LEVEL,8), REG and then test REG, REG, with or without a displacement. */
static bool has_link_test(const uint8_t *from)
{
	for (const uint8_t *at = from; at < from + NEAR; at++) {
		const uint8_t *next = at + 4 + (at[2] >> 6 == 1);

		if (is_wide_prefix(at[0]) && at[1] == OPCODE_LOAD && (at[2] & 0x87) == 0x04 &&
		    at[3] >> 6 == 3 && is_wide_prefix(next[0]) && next[1] == OPCODE_TEST)
			return true;
	}
	return false;
}

static bool visit_text(void *context, const struct window *window)
{
	static const uint8_t lea = OPCODE_LEA, compare_exchange[] = { 0xb1 };
	struct search *search = context;
	const uint8_t *at;

	for (at = window->bytes; (at = window_find(window, at, &lea, 1)); at++) {
		uint64_t target = is_wide_prefix(at[-1]) ? operand(window, at + 1) : 0;

		code_ranges_note(&search->ranges, window->address + (at - window->bytes), target);
		if (section_has(search->bss, target) && has_link_test(at + RELATIVE_SIZE - 1) &&
		    has_top_level(at))
			poll_vote(&search->codemap, target);
	}

	/* lock cmpxchg: the GIL is taken back after each call into C, and little else is locked. */
	for (at = window->bytes; (at = window_find(window, at, compare_exchange, 1)); at++)
		if (at[-1] == 0x0f && is_wide_prefix(at[-2]) && at[-3] == 0xf0 &&
		    section_has(search->bss, operand(window, at + 1)))
			poll_vote(&search->gil, operand(window, at + 1));
	return false;
}

void pypy_statics_find(const struct elf_file *file, struct pypy_statics *statics)
{
	struct search search = { .bss = section_named(file, ".bss") };

	code_ranges_find(&search.ranges, file);
	scan_section(file, section_named(file, ".text"), visit_text, &search);
	*statics = (struct pypy_statics){
		.codemap = poll_winner(&search.codemap),
		.gil = poll_winner(&search.gil),
	};
	code_ranges_finish(&search.ranges, file);
	statics->compiler = search.ranges.code[PART_COMPILER];
	statics->collector = search.ranges.code[PART_COLLECTOR];
	statics->eval = search.ranges.code[PART_EVAL];
}
