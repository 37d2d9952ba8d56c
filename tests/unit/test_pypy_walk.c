/* The PyPy walker: the shadow stack, the codemap, and the calls between the two. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tests/unit/fake_pypy.h"

#include <cmocka.h>

#define UNMAPPED 0x1000

#define TEST(name)                                                                                 \
	static void name##_on(struct fake_pypy *fake);                                             \
	static void name(void **state)                                                             \
	{                                                                                          \
		struct fake_pypy *fake = fake_pypy_new();                                          \
                                                                                                   \
		name##_on(fake);                                                                   \
		fake_pypy_free(fake);                                                              \
	}                                                                                          \
	static void name##_on(struct fake_pypy *fake)

#define assert_stack(text, reason)                                                                 \
	do {                                                                                       \
		assert_string_equal(fake_pypy_walk(fake), text);                                   \
		assert_int_equal(fake->loss, reason);                                              \
	} while (0)

static const char *stack_at(struct fake_pypy *fake, uint64_t address)
{
	fake_pypy_unwind(fake);
	fake_pypy_run(fake, address);
	return fake_pypy_walk(fake);
}

static uint64_t plain_block(struct fake_pypy *fake, char name)
{
	return fake_pypy_block(fake, 400, 1, fake_spans({ name, 0, 0, 400 }));
}

TEST(interpreted_calls_have_lines)
{
	assert_stack("", LOSS_NO_FRAMES);
	fake_pypy_interpret(fake, 'a', 3);
	fake_pypy_interpret(fake, 'b', 1);
	fake_pypy_interpret(fake, 'b', 7);
	assert_stack("a:3 b:1 b:7", LOSS_NONE);

	assert_false(fake->host.walk.sample.flags & SAMPLE_HOLDS_GIL);
	fake_pypy_put(fake, fake->instance.anchor + fake->layout->gil,
		      fake->host.walk.thread_pointer);
	fake->host.walk.pc = fake->instance.anchor + fake->layout->collector.start;
	assert_stack("a:3 b:1 b:7 [gc]", LOSS_NONE);
	assert_true(fake->host.walk.sample.flags & SAMPLE_HOLDS_GIL);
}

TEST(frames_that_are_out_of_step_give_no_lines)
{
	uint64_t middle;

	fake_pypy_interpret(fake, 'a', 3);
	middle = fake_pypy_interpret(fake, 'b', 4);
	fake_pypy_interpret(fake, 'c', 5);
	fake_pypy_put(fake, middle + offsetof(struct pypy_entry, value), fake_pypy_id('d'));
	assert_stack("a d c", LOSS_NONE);
}

TEST(a_call_that_went_over_to_machine_code_is_shown_once)
{
	uint64_t block = plain_block(fake, 'b');

	fake_pypy_interpret(fake, 'a', 3);
	fake_pypy_interpret(fake, 'b', 1);
	fake_pypy_call_from(fake, block + 50);
	fake_pypy_interpret(fake, 'b', 2);
	assert_stack("a:3 b/j b:2", LOSS_NONE);
	fake_pypy_run(fake, block + 9);
	assert_stack("a:3 b/j b/j", LOSS_NONE);
}

TEST(the_runtimes_own_loops_are_no_frames)
{
	uint64_t block =
		fake_pypy_block(fake, 90, 1, fake_spans({ '-', 0, 0, 90 }, { 'b', 1, 20, 40 }));

	fake_pypy_interpret(fake, 'a', 3);
	fake_pypy_run(fake, block + 10);
	assert_stack("a:3", LOSS_NONE);
	fake->host.walk.pc = block + 30;
	assert_stack("a:3 b/i", LOSS_NONE);
}

TEST(code_that_is_in_no_block_is_unknown_unless_it_is_the_leaf)
{
	fake_pypy_interpret(fake, 'a', 3);
	fake_pypy_call_from(fake, plain_block(fake, 'b') + 401);
	assert_stack("a:3", LOSS_NONE);
	fake_pypy_interpret(fake, 'c', 2);
	assert_stack("a [unknown] c:2", LOSS_UNNAMED);
}

/* Fills in the spans within [start, stop), and for each of those bytes the stack that it is in. */
static void grow(struct fake_span **next, char (*stacks)[64], struct fake_span span,
		 unsigned int *seed)
{
	*(*next)++ = span;
	for (uint32_t at = span.start; at < span.stop; at++)
		sprintf(strchr(stacks[at], '\0'), span.depth ? " %c/i" : "%c/j", span.name);
	for (uint32_t at = span.start + 1; span.depth < 8 && at + 1 < span.stop;) {
		uint32_t stop = at + 1 + rand_r(seed) % (span.stop - at - 1);

		if (rand_r(seed) % 4)
			grow(next, stacks,
			     (struct fake_span){ (char)('a' + rand_r(seed) % 26), span.depth + 1,
						 at, stop },
			     seed);
		at = stop;
	}
}

TEST(every_address_of_random_blocks_has_its_functions)
{
	enum {
		BLOCKS = 60,
		SIZE = 200
	};
	static char stacks[BLOCKS][SIZE][64];
	uint64_t blocks[BLOCKS];
	unsigned int seed = 1;
	size_t most = 0;

	for (size_t at = 0; at < BLOCKS; at++) {
		struct fake_span spans[8 * SIZE] = { 0 }, *next = spans;

		grow(&next, stacks[at], (struct fake_span){ (char)('a' + at % 26), 0, 0, SIZE },
		     &seed);
		blocks[at] =
			fake_pypy_block(fake, SIZE, __builtin_ctz(rand_r(&seed) | 128) + 1, spans);
		most = MAX(most, (size_t)(next - spans));
	}
	assert_true(most > PYPY_SPANS_AT_ONCE);
	for (size_t at = 0; at < BLOCKS; at++) {
		for (size_t offset = 0; offset < SIZE; offset++)
			assert_string_equal(stack_at(fake, blocks[at] + offset),
					    stacks[at][offset]);
		assert_string_equal(stack_at(fake, blocks[at] + SIZE), "");
		assert_string_equal(stack_at(fake, blocks[at] - 1), "");
	}
}

TEST(the_skip_list_is_skipped_through)
{
	uint64_t last = 0;

	for (unsigned int at = 1; at < 1024; at++)
		last = fake_pypy_block(fake, 8, __builtin_ctz(at | 128) + 1,
				       fake_spans({ 'a', 0, 0, 8 }));
	stack_at(fake, last);
	assert_stack("a/j", LOSS_NONE);
	assert_in_range(fake->reads, 1, 32);
}

TEST(a_bridge_is_in_as_many_functions_as_it_leaves)
{
	uint64_t sound = fake_pypy_block(
		fake, 90, 1, fake_spans({ 'a', 0, 0, 90 }, { 'b', 1, 0, 60 }, { 'c', 2, 0, 30 }));
	uint64_t repeating = fake_pypy_block(
		fake, 90, 1, fake_spans({ 'a', 0, 0, 90 }, { 'b', 1, 0, 90 }, { 'b', 2, 10, 30 }));
	uint64_t returning =
		fake_pypy_block(fake, 90, 1, fake_spans({ 'a', 0, 0, 90 }, { 'b', 1, 0, 60 }));
	uint64_t unreliable = fake_pypy_block(
		fake, 90, 1, fake_spans({ 'a', 0, 0, 90 }, { 'b', 1, 0, 90 }, { 'c', 2, 0, 30 }));

	assert_string_equal(stack_at(fake, sound + 20), "a/j b/i c/i");
	assert_string_equal(stack_at(fake, sound + 40), "a/j b/i");
	assert_string_equal(stack_at(fake, sound + 70), "a/j");
	assert_string_equal(stack_at(fake, repeating + 20), "a/j b/i");
	assert_string_equal(stack_at(fake, repeating + 40), "a/j");
	assert_string_equal(stack_at(fake, returning + 20), "a/j b/i");
	fake_pypy_write_return(fake, returning + 80);
	assert_string_equal(stack_at(fake, returning + 20), "a/j");
	assert_string_equal(stack_at(fake, unreliable + 20), "a/j [unknown]");
}

TEST(a_function_that_is_never_left_makes_its_inlined_calls_unknown)
{
	uint64_t loop = fake_pypy_block(
		fake, 900, 1,
		fake_spans({ 'a', 0, 0, 900 }, { 'b', 1, 10, 900 }, { 'c', 2, 20, 700 }));
	uint64_t function =
		fake_pypy_block(fake, 900, 1, fake_spans({ 'a', 0, 0, 900 }, { 'b', 1, 10, 600 }));

	assert_string_equal(stack_at(fake, loop + 5), "a/j");
	assert_string_equal(stack_at(fake, loop + 500), "a/j [unknown]");
	assert_string_equal(stack_at(fake, function + 500), "a/j b/i");
	fake_pypy_write_return(fake, function + 800);
	assert_string_equal(stack_at(fake, function + 500), "a/j [unknown]");
}

TEST(a_bridge_that_leaves_too_few_is_searched_for_a_raise)
{
	uint64_t bridge = fake_pypy_block(
		fake, 900, 1,
		fake_spans({ 'a', 0, 0, 900 }, { 'b', 1, 0, 900 }, { 'c', 2, 20, 700 }));

	for (uint64_t call = bridge + 200; call < bridge + 200 + PYPY_TEXT_AT_ONCE; call++) {
		memset(fake->bytes + (bridge - FAKE_PYPY_BASE), 0, 900);
		fake_pypy_write_call(fake, call, 0, false);
		assert_string_equal(stack_at(fake, bridge + 100), "a/j c/i");
		fake_pypy_write_call(fake, call, 0, true);
		assert_string_equal(stack_at(fake, bridge + 100), "a/j [unknown]");
	}
}

/* The machine code of "a", with "b" inlined, which calls machine code and ends `rest` bytes on. */
static void call_from_b(struct fake_pypy *fake, uint64_t target, uint32_t rest, bool raised,
			uint32_t returns_to)
{
	uint64_t block = fake_pypy_block(
		fake, 900, 1,
		fake_spans({ 'a', 0, 0, 900 }, { 'b', 1, 100, 200 + FAKE_CALL_END + rest }));

	fake_pypy_write_call(fake, block + 200, target, raised);
	fake_pypy_unwind(fake);
	fake_pypy_interpret(fake, 'a', 1);
	fake_pypy_call_from(fake, block + 200 + returns_to);
	fake_pypy_hide_frame(fake);
}

TEST(going_on_in_a_loop_is_told_from_recursion)
{
	uint64_t callee = plain_block(fake, 'b');

	call_from_b(fake, callee, 0, false, FAKE_CALL_RETURN);
	assert_stack("a/j b/i", LOSS_NONE);
	fake_pypy_run(fake, callee);
	assert_stack("a/j b/j", LOSS_NONE);

	call_from_b(fake, callee, 70, false, FAKE_CALL_RETURN);
	fake_pypy_run(fake, callee);
	assert_stack("a/j b/i b/j", LOSS_NONE);

	call_from_b(fake, callee, 70, true, FAKE_CALL_RETURN);
	fake_pypy_run(fake, callee);
	assert_stack("a/j [truncated] b/j", LOSS_UNNAMED);
}

TEST(a_callee_that_is_interpreted_is_known_by_the_code_that_was_called)
{
	uint64_t stub = fake_pypy_stub(fake, 'c');

	call_from_b(fake, plain_block(fake, 'c'), 70, false, FAKE_HELPER_RETURN);
	assert_stack("a/j b/i c", LOSS_NONE);
	fake_pypy_interpret(fake, 'd', 5);
	assert_stack("a/j b/i c d:5", LOSS_NONE);

	call_from_b(fake, stub + 32, 70, false, FAKE_CALL_RETURN);
	fake_pypy_call_from(fake, stub + 50);
	assert_stack("a/j b/i c", LOSS_NONE);
	fake_pypy_run(fake, plain_block(fake, 'c'));
	assert_stack("a/j b/i c/j", LOSS_NONE);

	call_from_b(fake, plain_block(fake, 'b'), 0, false, FAKE_HELPER_RETURN);
	assert_stack("a/j b", LOSS_NONE);
}

TEST(a_callee_that_cannot_be_shown_is_a_gap)
{
	call_from_b(fake, UNMAPPED, 70, false, FAKE_HELPER_RETURN);
	fake_pypy_interpret(fake, 'd', 5);
	assert_stack("a/j b/i [truncated] d:5", LOSS_UNNAMED);

	call_from_b(fake, plain_block(fake, '-'), 70, false, FAKE_HELPER_RETURN);
	assert_stack("a/j b/i [truncated]", LOSS_UNNAMED);

	call_from_b(fake, plain_block(fake, 'c'), 70, false, FAKE_HELPER_RETURN);
	fake->host.options = WALK_ENTRIES;
	assert_stack("a/j b/i [truncated]", LOSS_UNNAMED);
}

TEST(a_cycle_of_any_length_is_named)
{
	for (int length = 1; length < 40; length++) {
		uint64_t root, top;

		fake_pypy_unwind(fake);
		top = root = fake_pypy_interpret(fake, 'a', 1);
		for (int at = 1; at < length; at++)
			top = fake_pypy_interpret(fake, 'b', 1);
		fake_pypy_interpret(fake, 'c', 1);
		fake_pypy_put(fake, root, top);
		assert_stack("", LOSS_FRAME_CYCLE);
	}
}

TEST(cyclic_blocks_and_threads_end_the_search)
{
	uint64_t block = plain_block(fake, 'a');
	uint64_t link = offsetof(struct pypy_node, next);
	uint64_t node = fake_pypy_get(fake, fake->instance.anchor + fake->layout->codemap + link);

	fake_pypy_put(fake, node + link, node);
	assert_string_equal(stack_at(fake, block), "");
	assert_in_range(fake->reads, 1, 16);

	fake_pypy_put(fake, fake->thread + offsetof(struct pypy_thread, next), fake->thread);
	fake->host.walk.thread_pointer++;
	for (int round = 0; round < 5; round++)
		assert_stack("", LOSS_NO_FRAMES);
	assert_in_range(fake->reads, 1, 64);
}

TEST(what_cannot_be_read_is_marked_or_dropped)
{
	uint64_t root = fake_pypy_interpret(fake, 'a', 1), leaf = fake_pypy_interpret(fake, 'b', 2);

	fake_pypy_put(fake, root, UNMAPPED);
	assert_stack("[truncated] a:1 b:2", LOSS_CUT_UNREADABLE);
	fake_pypy_put(fake, leaf + offsetof(struct pypy_entry, kind), 2);
	assert_stack("", LOSS_TORN);
	fake_pypy_put(fake, fake->thread + fake->layout->thread_stack, UNMAPPED);
	assert_stack("", LOSS_UNREADABLE);
}

TEST(the_cap_keeps_the_leaf_end)
{
	const char *stack;

	for (int depth = 0; depth < FRAMES_MAX + 10; depth++)
		fake_pypy_interpret(fake, depth < 10 ? 'a' : 'b', 1);
	stack = fake_pypy_walk(fake);
	assert_int_equal(fake->loss, LOSS_TOO_DEEP);
	assert_memory_equal(stack, "[truncated] b:1", strlen("[truncated] b:1"));
	assert_int_equal(strlen(stack), strlen("[truncated]") + FRAMES_MAX * strlen(" b:1"));
}

TEST(damage_gives_a_stack_or_a_reason_and_leaves_no_trace)
{
	const char *whole = "a/j b/i c d/j e/i";
	unsigned int seed = 1, changed = 0;

	call_from_b(fake, fake_pypy_stub(fake, 'c'), 70, false, FAKE_HELPER_RETURN);
	fake_pypy_interpret(fake, 'd', 5);
	fake_pypy_run(fake, fake_pypy_block(fake, 90, 3,
					    fake_spans({ 'd', 0, 0, 90 }, { 'e', 1, 0, 60 })));
	for (int round = 0; round < 5000; round++) {
		uint64_t start = fake->context, words = (fake->next_free - start) / 8;
		uint64_t place = start + 8 * (rand_r(&seed) % words),
			 old = fake_pypy_get(fake, place);

		assert_stack(whole, LOSS_NONE);
		fake_pypy_put(fake, place,
			      round % 2 ? start + 8 * (rand_r(&seed) % words)
					: (uint64_t)rand_r(&seed) << round % 34);
		changed += !!strcmp(fake_pypy_walk(fake), whole);
		assert_true(*fake->text || fake->loss);
		assert_true(!strchr(fake->text, '[') || fake->loss);
		fake_pypy_put(fake, place, old);
	}
	assert_true(changed > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(interpreted_calls_have_lines),
		cmocka_unit_test(frames_that_are_out_of_step_give_no_lines),
		cmocka_unit_test(a_call_that_went_over_to_machine_code_is_shown_once),
		cmocka_unit_test(the_runtimes_own_loops_are_no_frames),
		cmocka_unit_test(code_that_is_in_no_block_is_unknown_unless_it_is_the_leaf),
		cmocka_unit_test(every_address_of_random_blocks_has_its_functions),
		cmocka_unit_test(the_skip_list_is_skipped_through),
		cmocka_unit_test(a_bridge_is_in_as_many_functions_as_it_leaves),
		cmocka_unit_test(a_function_that_is_never_left_makes_its_inlined_calls_unknown),
		cmocka_unit_test(a_bridge_that_leaves_too_few_is_searched_for_a_raise),
		cmocka_unit_test(going_on_in_a_loop_is_told_from_recursion),
		cmocka_unit_test(a_callee_that_is_interpreted_is_known_by_the_code_that_was_called),
		cmocka_unit_test(a_callee_that_cannot_be_shown_is_a_gap),
		cmocka_unit_test(a_cycle_of_any_length_is_named),
		cmocka_unit_test(cyclic_blocks_and_threads_end_the_search),
		cmocka_unit_test(what_cannot_be_read_is_marked_or_dropped),
		cmocka_unit_test(the_cap_keeps_the_leaf_end),
		cmocka_unit_test(damage_gives_a_stack_or_a_reason_and_leaves_no_trace),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
