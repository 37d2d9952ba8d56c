#include "binary/arm64.h"

#include <string.h>
#include <sys/auxv.h>

#include "binary/arch.h"

#define FP 29
#define LINK 30
#define SP 31
#define FRAME_MAX (1 << 14)
#define TEXT_MAX (256 << 20)
#define CPU_HAS_ATOMICS (1 << 8)

#define TARGET(word) ((word)&31)
#define BASE(word) ((word) >> 5 & 31)
#define SECOND(word) ((word) >> 10 & 31)

/* Each path is followed from the entry, as a frame is often set up on only some of them. */
struct flow {
	uint32_t count;
	struct unwind_row *before; /* each instruction; `offset` says that it has been reached */
	VEC(uint32_t) pending;
};

static int32_t signed_field(uint32_t word, int lowest, int width)
{
	return (int32_t)(word << (32 - lowest - width)) >> (32 - width);
}

/* A register is stored at, or loaded from, `place` bytes from the CFA. */
static void transfer(struct unwind_row *row, unsigned int number, bool load, int32_t place)
{
	if (number == FP && (load ? row->fp == place : !row->fp))
		row->fp = load ? 0 : place;
	else if (number == LINK && (load ? row->ra == place : !row->ra))
		row->ra = load ? 0 : place;
}

/* A load or store that is based on sp, and may move it before or after. */
static void follow_access(struct unwind_row *row, uint32_t word)
{
	bool pair = (word & 0x3a000000) == 0x28000000, vector = word >> 26 & 1;
	bool load = word >> 22 & 1, whole = !vector && word >> 30 == (pair ? 2 : 3);
	unsigned int mode = pair ? word >> 23 & 3 : word >> 10 & 3;
	bool after = mode == 1, moves = mode & 1;
	int32_t distance = signed_field(word, 12, 9), place;

	if (pair) {
		distance = signed_field(word, 15, 7) * (4 << (word >> (vector ? 30 : 31)));
	} else if (word >> 24 & 1) {
		distance = (word >> 10 & 0xfff) * 8;
		after = moves = false;
	} else if (word >> 21 & 1) {
		return;
	}
	place = (after ? 0 : distance) - row->cfa;
	if (whole && place < 0) {
		transfer(row, TARGET(word), load, place);
		if (pair)
			transfer(row, SECOND(word), load, place + 8);
	}
	if (moves)
		row->cfa -= distance;
}

/* What one instruction does to the frame. */
static struct unwind_row follow(struct unwind_row row, uint32_t word)
{
	bool immediate = (word & 0xbf800000) == 0x91000000; /* add or sub */
	bool other = (word & 0xbfe00000) == 0x8b200000 ||
		     ((word & 0x9f800000) == 0x92000000 && (word >> 29 & 3) != 3);
	bool calls = (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
	int32_t amount = (word >> 10 & 0xfff) << (word >> 22 & 1) * 12;
	bool lost = calls && !row.ra;

	if ((word & 0x2a000000) == 0x28000000 && BASE(word) == SP)
		follow_access(&row, word);
	else if (immediate && TARGET(word) == SP && BASE(word) == SP && amount < FRAME_MAX)
		row.cfa += word >> 30 & 1 ? amount : -amount;
	else
		lost |= (immediate || other) && TARGET(word) == SP;
	if (lost || row.rule == RULE_NONE || row.cfa < 0 || row.cfa >= FRAME_MAX)
		return (struct unwind_row){ .rule = RULE_NONE };
	return row;
}

/* Where two paths disagree, neither is believed. */
static void reach(struct flow *flow, uint32_t at, struct unwind_row row)
{
	struct unwind_row *known;

	if (at >= flow->count)
		return;
	known = &flow->before[at];
	row.offset = true;
	if (known->offset && (known->rule == RULE_NONE || !memcmp(known, &row, sizeof(row))))
		return;
	*known = known->offset ? (struct unwind_row){ .offset = true } : row;
	vec_push(&flow->pending, at);
}

static void go_on(struct flow *flow, uint32_t at, uint32_t word)
{
	struct unwind_row row = follow(flow->before[at], word);

	if ((word & 0xfc000000) == 0x14000000) /* b */
		return reach(flow, at + signed_field(word, 0, 26), row);
	if ((word & 0xfe200000) == 0xd6000000) /* br, ret */
		return;
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cc, cbz */
		reach(flow, at + signed_field(word, 5, 19), row);
	else if ((word & 0x7e000000) == 0x36000000) /* tbz */
		reach(flow, at + signed_field(word, 5, 14), row);
	reach(flow, at + 1, row);
}

void arm64_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows)
{
	struct flow flow = { size / 4, xcalloc(size / 4 + 1, sizeof(*flow.before)), { 0 } };

	reach(&flow, 0, (struct unwind_row){ .rule = RULE_SP });
	while (flow.pending.count) {
		uint32_t at = flow.pending.items[--flow.pending.count], word;

		memcpy(&word, code + 4 * at, sizeof(word));
		go_on(&flow, at, word);
	}
	for (uint32_t at = 0; at < flow.count; at++) {
		flow.before[at].offset = offset + 4 * at;
		rows_append(rows, flow.before[at]);
	}
	vec_release(&flow.pending);
	free(flow.before);
}

static bool has_cas(const struct elf_file *file)
{
	uint32_t words[4096];
	GElf_Shdr text;
	size_t size;

	if (!elf_section(file, ".text", &text))
		return false;
	for (uint64_t at = 0; at < MIN(text.sh_size, TEXT_MAX); at += size) {
		size = elf_read(file, text.sh_addr + at, words,
				MIN(sizeof(words), text.sh_size - at));
		for (size_t i = 0; i < size / 4; i++)
			if ((words[i] & 0xffe0fc00) == 0x88e0fc00) /* casal, of 32 bits */
				return true;
		if (!size)
			break;
	}
	return false;
}

/* Compilers emit both ways and choose by the CPU, but those before GCC 10 only the loop. */
bool arm64_needs_exclusive_stores(const struct elf_file *file)
{
	return file->header.e_machine == EM_AARCH64 &&
	       !(getauxval(AT_HWCAP) & CPU_HAS_ATOMICS && has_cas(file));
}

#if defined(__aarch64__)

void arch_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows)
{
	arm64_infer_rows(code, size, offset, rows);
}

/* Conditional branches do not reach far here, so GCC leaves a function in one piece. */
bool arch_cold_part(const uint8_t *code, uint32_t size, uint64_t address, uint64_t text_start,
		    uint64_t text_end, uint64_t span[2])
{
	return false;
}

#endif
