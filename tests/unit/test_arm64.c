/* Rows for arm64 code that has no call frame information. Words are as the assembler gives them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "binary/arm64.h"
#include "binary/unwind.h"

#define START 0x1000
#define LOST (-1)

/* An instruction, and the frame as it is before that runs. */
struct step {
	uint32_t word;
	int cfa, fp, ra;
};

static void check(const struct step *steps, size_t count)
{
	uint32_t code[32] = { 0 };
	row_list rows = { 0 };

	for (size_t at = 0; at < count; at++)
		code[at] = steps[at].word;
	arm64_infer_rows((uint8_t *)code, 4 * count, START, &rows);
	for (size_t at = 0; at < count; at++) {
		struct unwind_row row = unwind_find(&rows, START + 4 * at);

		assert_int_equal(row.rule, steps[at].cfa == LOST ? RULE_NONE : RULE_SP);
		if (steps[at].cfa == LOST)
			continue;
		assert_int_equal(row.cfa, steps[at].cfa);
		assert_int_equal(row.fp, steps[at].fp);
		assert_int_equal(row.ra, steps[at].ra);
	}
	vec_release(&rows);
}

#define CHECK(...)                                                                                 \
	check((const struct step[]){ __VA_ARGS__ },                                                \
	      ARRAY_SIZE(((const struct step[]){ __VA_ARGS__ })))

static void a_signed_frame_record(void **state)
{
	CHECK({ 0xd503233f, 0, 0, 0 },	    /* paciasp */
	      { 0xa9be7bfd, 0, 0, 0 },	    /* stp x29, x30, [sp, -32]! */
	      { 0x910003fd, 32, -32, -24 }, /* mov x29, sp */
	      { 0xf9000bf3, 32, -32, -24 }, /* str x19, [sp, 16] */
	      { 0xd63f0060, 32, -32, -24 }, /* blr x3 */
	      { 0xa8c27bfd, 32, -32, -24 }, /* ldp x29, x30, [sp], 32 */
	      { 0xd50323bf, 0, 0, 0 },	    /* autiasp */
	      { 0xd65f03c0, 0, 0, 0 });	    /* ret */
}

static void a_record_in_the_middle_of_the_frame(void **state)
{
	CHECK({ 0xd10103ff, 0, 0, 0 },	    /* sub sp, sp, 64 */
	      { 0xa9027bfd, 64, 0, 0 },	    /* stp x29, x30, [sp, 32] */
	      { 0xa9427bfd, 64, -32, -24 }, /* ldp x29, x30, [sp, 32] */
	      { 0x910103ff, 64, 0, 0 },	    /* add sp, sp, 64 */
	      { 0xd65f03c0, 0, 0, 0 });	    /* ret */
}

static void vector_registers_only_move_the_stack(void **state)
{
	CHECK({ 0x6dbf7bfd, 0, 0, 0 },	  /* stp d29, d30, [sp, -16]! */
	      { 0xadbf07e0, 16, 0, 0 },	  /* stp q0, q1, [sp, -32]! */
	      { 0xf81f0ffe, 48, 0, 0 },	  /* str x30, [sp, -16]! */
	      { 0xf84107fe, 64, 0, -64 }, /* ldr x30, [sp], 16 */
	      { 0xd65f03c0, 48, 0, 0 });  /* ret */
}

static void a_frame_on_only_one_path(void **state)
{
	CHECK({ 0xb40000a0, 0, 0, 0 },	   /* cbz x0, the last */
	      { 0xa9bf7bfd, 0, 0, 0 },	   /* stp x29, x30, [sp, -16]! */
	      { 0x94000100, 16, -16, -8 }, /* bl elsewhere */
	      { 0xa8c17bfd, 16, -16, -8 }, /* ldp x29, x30, [sp], 16 */
	      { 0xd65f03c0, 0, 0, 0 },	   /* ret */
	      { 0xd65f03c0, 0, 0, 0 });	   /* ret */
}

static void what_cannot_be_followed_has_no_row(void **state)
{
	CHECK({ 0xb4000040, 0, 0, 0 },	   /* cbz x0, the last */
	      { 0xd10043ff, 0, 0, 0 },	   /* sub sp, sp, 16 */
	      { 0xd65f03c0, LOST, 0, 0 }); /* ret: the paths disagree */
	CHECK({ 0xcb2063ff, 0, 0, 0 },	   /* sub sp, sp, x0 */
	      { 0xd65f03c0, LOST, 0, 0 });
	CHECK({ 0x927ae53f, 0, 0, 0 }, /* and sp, x9, -64 */
	      { 0xd65f03c0, LOST, 0, 0 });
	CHECK({ 0x94000100, 0, 0, 0 }, /* bl, with the return address unsaved */
	      { 0xd65f03c0, LOST, 0, 0 });
	CHECK({ 0xd61f0200, 0, 0, 0 }, /* br x16, which may lead anywhere */
	      { 0xd65f03c0, LOST, 0, 0 });
}

/* Half of the words are ones that matter, with a few bits flipped. */
static void any_code_gives_rows_in_order_and_in_bounds(void **state)
{
	static const uint32_t likely[] = { 0xa9bf7bfd, 0xa8c17bfd, 0xd10103ff, 0x910103ff,
					   0xf81f0ffe, 0xb40000a0, 0x17fffffc, 0x54ffffa1 };
	unsigned int seed = 1;
	size_t framed = 0;

	for (int round = 0; round < 5000; round++) {
		uint32_t code[64], size = rand_r(&seed) % sizeof(code);
		row_list rows = { 0 };

		for (size_t at = 0; at < ARRAY_SIZE(code); at++)
			code[at] = rand_r(&seed) % 2 ? (uint32_t)rand_r(&seed) << 1
						     : likely[rand_r(&seed) % ARRAY_SIZE(likely)] ^
							       1U << rand_r(&seed) % 32;
		arm64_infer_rows((uint8_t *)code, size, START, &rows);
		vec_for_each(&rows, row) {
			assert_in_range(row->offset, START, START + size - 4);
			assert_true(row == rows.items || row[-1].offset < row->offset);
			assert_true(row->cfa >= 0 && row->fp <= 0 && row->ra <= 0);
			framed += row->ra != 0;
		}
		vec_release(&rows);
	}
	assert_true(framed > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_signed_frame_record),
		cmocka_unit_test(a_record_in_the_middle_of_the_frame),
		cmocka_unit_test(vector_registers_only_move_the_stack),
		cmocka_unit_test(a_frame_on_only_one_path),
		cmocka_unit_test(what_cannot_be_followed_has_no_row),
		cmocka_unit_test(any_code_gives_rows_in_order_and_in_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
