#include "binary/cfi.h"

#include <dwarf.h>

#include "binary/arch.h"

#define REMEMBERED_MAX 16
#define CFA_LIMIT (1 << 23)

/* Where a register is, if not at an offset from the CFA. */
#define IN_PLACE 0
#define UNDEFINED INT64_MIN
#define ELSEWHERE (INT64_MIN + 1)
#define AT_FP (INT64_MIN + 2)

struct frame_state {
	enum unwind_rule rule;
	int64_t cfa, fp, ra;
};

struct machine {
	const struct cfi_function *function;
	row_list *rows;
	uint64_t done; /* bytes of code that have their rows */
	struct frame_state now, initial, remembered[REMEMBERED_MAX];
	size_t depth;
};

void rows_append(row_list *rows, struct unwind_row row)
{
	const struct unwind_row *last;

	if (rows->count && rows->items[rows->count - 1].offset == row.offset)
		rows->count--;
	last = rows->count ? &rows->items[rows->count - 1] : NULL;
	if (!last || last->rule != row.rule || last->cfa != row.cfa || last->fp != row.fp ||
	    last->ra != row.ra)
		vec_push(rows, row);
}

static bool fits_slot(int64_t offset)
{
	return offset >= INT16_MIN && offset <= INT16_MAX;
}

static struct unwind_row make_row(const struct frame_state *state, bool signal)
{
	int64_t fp = state->fp;

	if (signal)
		return (struct unwind_row){ .rule = RULE_SIGNAL };
	if (state->ra == UNDEFINED)
		return (struct unwind_row){ .rule = RULE_ROOT };
	/* A realigning function leaves AT_FP standing after it has restored the register. */
	if (fp == AT_FP || fp == UNDEFINED)
		fp = IN_PLACE;
	if (state->rule == RULE_UNSUPPORTED || state->cfa <= -CFA_LIMIT ||
	    state->cfa >= CFA_LIMIT || !fits_slot(fp) || !fits_slot(state->ra))
		return (struct unwind_row){ .rule = RULE_UNSUPPORTED };
	return (struct unwind_row){
		.rule = state->rule, .cfa = state->cfa, .fp = fp, .ra = state->ra
	};
}

static void advance(struct machine *machine, uint64_t bytes)
{
	const struct cfi_function *function = machine->function;
	struct unwind_row row = make_row(&machine->now, function->signal);

	if (machine->done == function->size)
		return;
	row.offset = function->offset + machine->done;
	rows_append(machine->rows, row);
	machine->done += MIN(bytes, function->size - machine->done);
}

static void save(struct machine *machine, uint64_t number, int64_t where)
{
	if (number == DWARF_FP)
		machine->now.fp = where;
	else if (number == machine->function->return_register)
		machine->now.ra = where;
}

static void restore(struct machine *machine, uint64_t number)
{
	save(machine, number, number == DWARF_FP ? machine->initial.fp : machine->initial.ra);
}

static enum unwind_rule rule_of_register(uint64_t number)
{
	if (number == DWARF_BASE)
		return RULE_BASE;
	return number == DWARF_SP ? RULE_SP : number == DWARF_FP ? RULE_FP : RULE_UNSUPPORTED;
}

static bool is_exactly(struct cursor rest, const uint8_t *bytes, size_t size)
{
	return (size_t)(rest.end - rest.at) == size && !memcmp(rest.at, bytes, size);
}

#define IS(rest, ...)                                                                              \
	is_exactly(rest, (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

/* Knows the few expressions that linkers, compilers and OpenSSL's assembly write. */
static void define_by_expression(struct frame_state *state, struct cursor code)
{
	enum unwind_rule base = rule_of_register(cursor_byte(&code) - DW_OP_breg0);
	int64_t offset = cursor_sleb(&code);
	uint8_t pushed = code.end - code.at > 4 ? code.at[4] : 0;

	state->rule = RULE_UNSUPPORTED;
	state->cfa = offset;
	if (base == RULE_FP && IS(code, DW_OP_deref)) {
		state->rule = RULE_AT_FP;
	} else if (base == RULE_SP && IS(code, DW_OP_deref, DW_OP_plus_uconst, 8)) {
		state->rule = RULE_AT_SP;
	} else if (base == RULE_SP && offset == 8 &&
		   IS(code, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, pushed, DW_OP_ge, DW_OP_lit3,
		      DW_OP_shl, DW_OP_plus)) {
		state->rule = RULE_PLT;
		state->cfa = pushed - DW_OP_lit0;
	}
}

static bool run_on_frame(struct machine *machine, uint8_t operation, struct cursor *code)
{
	struct frame_state *now = &machine->now;

	switch (operation) {
	case DW_CFA_def_cfa:
		now->rule = rule_of_register(cursor_uleb(code));
		/* fallthrough */
	case DW_CFA_def_cfa_offset:
		now->cfa = cursor_uleb(code);
		return true;
	case DW_CFA_def_cfa_sf:
		now->rule = rule_of_register(cursor_uleb(code));
		/* fallthrough */
	case DW_CFA_def_cfa_offset_sf:
		now->cfa = cursor_sleb(code) * machine->function->data_factor;
		return true;
	case DW_CFA_def_cfa_register:
		now->rule = rule_of_register(cursor_uleb(code));
		return true;
	case DW_CFA_def_cfa_expression:
		define_by_expression(now, cursor_take(code, cursor_uleb(code)));
		return true;
	case DW_CFA_remember_state:
		if (machine->depth == REMEMBERED_MAX)
			return false;
		machine->remembered[machine->depth++] = *now;
		return true;
	case DW_CFA_restore_state:
		if (!machine->depth)
			return false;
		*now = machine->remembered[--machine->depth];
		return true;
	}
	return false;
}

static bool run_on_register(struct machine *machine, uint8_t operation, struct cursor *code)
{
	uint64_t number = cursor_uleb(code), factor = machine->function->data_factor;
	struct cursor expression;

	switch (operation) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		save(machine, number,
		     cursor_leb(code, operation == DW_CFA_offset_extended_sf) * factor);
		return true;
	case DW_CFA_restore_extended:
		restore(machine, number);
		return true;
	case DW_CFA_undefined:
		save(machine, number, UNDEFINED);
		return true;
	case DW_CFA_same_value:
		save(machine, number, IN_PLACE);
		return true;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		cursor_uleb(code);
		save(machine, number, ELSEWHERE);
		return true;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		expression = cursor_take(code, cursor_uleb(code));
		save(machine, number,
		     IS(expression, DW_OP_breg0 + DWARF_FP, 0) ? AT_FP : ELSEWHERE);
		return true;
	}
	return operation == DW_CFA_GNU_args_size;
}

static bool run_one(struct machine *machine, struct cursor *code)
{
	const struct cfi_function *function = machine->function;
	uint8_t operation = cursor_byte(code), operand = operation & 0x3f;

	switch (operation) {
	case DW_CFA_advance_loc ... DW_CFA_advance_loc + 0x3f:
		advance(machine, operand * function->code_factor);
		return true;
	case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
		advance(machine, cursor_fixed(code, 1 << (operation - DW_CFA_advance_loc1)) *
					 function->code_factor);
		return true;
	case DW_CFA_offset ... DW_CFA_offset + 0x3f:
		save(machine, operand, cursor_uleb(code) * function->data_factor);
		return true;
	case DW_CFA_restore ... DW_CFA_restore + 0x3f:
		restore(machine, operand);
		return true;
	case DW_CFA_remember_state ... DW_CFA_def_cfa_expression:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_offset_sf:
		return run_on_frame(machine, operation, code);
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* signatures are stripped in any case */
		return true;
	}
	return run_on_register(machine, operation, code);
}

static bool run(struct machine *machine, struct cursor code)
{
	while (cursor_more(&code))
		if (!run_one(machine, &code))
			return false;
	return !code.broken;
}

bool cfi_run(const struct cfi_function *function, row_list *rows)
{
	struct machine machine = { function, rows, .now.rule = RULE_UNSUPPORTED };
	bool sound = run(&machine, function->common);

	machine.initial = machine.now;
	sound = sound && run(&machine, function->own);
	if (sound)
		advance(&machine, function->size);
	rows_append(rows, (struct unwind_row){ .offset = function->offset + machine.done });
	return sound;
}
