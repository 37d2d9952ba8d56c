/* The history of recent samples, and the one stack that stands for many. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "aggregate/consensus.h"
#include "base/clock.h"

#include <cmocka.h>

#define PID 100

static struct frame module = { .name = "<module>" }, handle = { .name = "handle" };
static struct frame parse = { .name = "parse" }, render = { .name = "render" };

static void add(struct history *history, uint64_t time_ns, struct stack stack)
{
	struct measure cpu = mode_measure(MODE_CPU, 1);

	history_add(history,
		    &(struct sample){ time_ns, 1, stack, &(struct labels){ 0 },
				      &(struct process){ .pid = PID }, .tid = 1, .measure = &cpu });
}

static history_sample_list select_all(const struct history *history)
{
	return history_select(history, &(struct history_query){ PID, 0, 0, UINT64_MAX });
}

static void the_newest_stay_and_a_stack_keeps_its_id(void **state)
{
	struct history *history = history_new(&(struct history_options){ .samples_max = 100 });
	struct frame passing = { 0 }, *lasting[] = { &handle, &module },
		     *other[] = { &passing, &module };
	history_sample_list samples;
	char name[16];
	serial_t id;

	add(history, 0, (struct stack){ lasting, 2 });
	samples = select_all(history);
	id = samples.items[0].stack->id;
	vec_release(&samples);
	for (int at = 1; at <= 1000; at++) {
		snprintf(name, sizeof(name), "f%d", at);
		passing = (struct frame){ .name = name };
		add(history, at, (struct stack){ at % 10 ? other : lasting, 2 });
	}
	samples = select_all(history);
	assert_in_range(samples.count, 74, 100);
	assert_int_equal(history_complete_since(history), 1000 - samples.count);
	vec_for_each(&samples, sample) {
		snprintf(name, sizeof(name), "f%d", (int)sample->end_ns);
		assert_string_equal(sample->stack->stack.frames[0]->name,
				    sample->end_ns % 10 ? name : "handle");
		assert_int_equal(sample->stack->id == id, sample->end_ns % 10 == 0);
	}
	vec_release(&samples);
	history_free(history);
}

static bool is_root_end(const struct stack *part, const struct stack *whole)
{
	for (size_t level = 1; level <= part->depth; level++)
		if (level > whole->depth || strcmp(part->frames[part->depth - level]->name,
						   whole->frames[whole->depth - level]->name) != 0)
			return false;
	return true;
}

static size_t count_under(const struct stack *part, const struct stack *stacks, size_t count)
{
	size_t under = 0;

	while (count--)
		under += is_root_end(part, &stacks[count]);
	return under;
}

static void a_consensus_is_the_longest_root_end_of_most_stacks(void **state)
{
	struct frame *choices[] = { &handle, &handle, &handle, &parse, &render }, *frames[9][6];
	const size_t count = ARRAY_SIZE(frames);
	struct stack stacks[ARRAY_SIZE(frames)];
	unsigned int seed = 1;

	for (int round = 0; round < 300; round++) {
		struct history *history = history_new(&(struct history_options){ 0 });
		history_sample_list samples;
		struct stack found;

		for (size_t at = 0; at < count; at++) {
			stacks[at] = (struct stack){ frames[at], 1 + rand_r(&seed) % 6 };
			for (size_t level = 0; level < stacks[at].depth; level++)
				frames[at][level] = choices[rand_r(&seed) % ARRAY_SIZE(choices)];
			frames[at][stacks[at].depth - 1] = &module;
			add(history, at, stacks[at]);
		}
		samples = select_all(history);
		found = samples_consensus(&samples);
		assert_true(found.depth);
		assert_true(2 * count_under(&found, stacks, count) >= count);
		for (const struct stack *stack = stacks; stack < stacks + count; stack++) {
			size_t depth = MIN(stack->depth, found.depth + 1);
			struct stack longer = { stack->frames + stack->depth - depth, depth };

			assert_true(depth <= found.depth ||
				    2 * count_under(&longer, stacks, count) < count);
		}
		vec_release(&samples);
		history_free(history);
	}
}

/* Once a profile has met a frame, it goes by the serial, and so does not see this change. */
static void a_second_consumer_does_not_make_the_first_read_a_frame_again(void **state)
{
	struct profile *profiles[] = { profile_new(NULL), profile_new(NULL) };
	struct frame frame = { .name = "first" }, *stack = &frame;

	for (int round = 0; round < 2; round++, frame.name = "changed")
		for (size_t at = 0; at < ARRAY_SIZE(profiles); at++)
			profile_add(profiles[at],
				    &(struct sample){ .count = 1, .stack = { &stack, 1 } });
	for (size_t at = 0; at < ARRAY_SIZE(profiles); at++) {
		assert_int_equal(profile_frame_count(profiles[at]), 1);
		assert_int_equal(profile_total(profiles[at]), 2);
		profile_free(profiles[at]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_newest_stay_and_a_stack_keeps_its_id),
		cmocka_unit_test(a_consensus_is_the_longest_root_end_of_most_stacks),
		cmocka_unit_test(a_second_consumer_does_not_make_the_first_read_a_frame_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
