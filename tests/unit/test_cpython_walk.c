/* The CPython walker, the code cache and their mirror, over every release's layout. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "tests/unit/fake_python.h"

#include <cmocka.h>

#define EACH_RELEASE(name)                                                                         \
	static void name##_on(struct fake_python *fake, struct fake_thread *thread);               \
	static void name(void **state)                                                             \
	{                                                                                          \
		for (int i = 0; i < FAKE_RELEASES; i++) {                                          \
			struct fake_python *fake = fake_python_new(fake_releases[i]);              \
			struct fake_thread thread = fake_thread(fake);                             \
                                                                                                   \
			name##_on(fake, &thread);                                                  \
			fake_python_free(fake);                                                    \
		}                                                                                  \
	}                                                                                          \
	static void name##_on(struct fake_python *fake, struct fake_thread *thread)

static const char *name_of(int number)
{
	static char name[16];

	snprintf(name, sizeof(name), "f%d", number);
	return name;
}

static void call_distinct(struct fake_python *fake, struct fake_thread *thread, int depth,
			  int c_every)
{
	for (int i = 0; i < depth; i++)
		fake_call(fake, thread, fake_code(fake, name_of(i), 10 * i),
			  c_every && i % c_every == 0);
}

static void assert_distinct(const struct sample *sample, int depth)
{
	assert_int_equal(sample->stack.depth, depth);
	for (int i = 0; i < depth; i++) {
		assert_string_equal(sample->stack.frames[depth - 1 - i]->name, name_of(i));
		assert_int_equal(sample->stack.frames[depth - 1 - i]->line, 10 * i + 1);
	}
}

EACH_RELEASE(stacks_cross_chunks_and_calls_from_c)
{
	struct sample sample;

	call_distinct(fake, thread, 1000, 7);
	for (int round = 0; round < 2; round++) {
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
		assert_distinct(&sample, 1000);
		assert_int_equal(fake->described, round ? 0 : 1000);
	}
}

EACH_RELEASE(a_known_stack_costs_few_reads)
{
	const struct cpython_layout *layout = fake->layout;
	struct sample sample;

	call_distinct(fake, thread, 50, 0);
	fake_walk(fake, thread->id, &sample);
	fake_walk(fake, thread->id, &sample);
	if (layout->interpreter_code_generation)
		assert_int_equal(fake->reads, 4);
	else if (layout->code_version)
		assert_in_range(fake->reads, 50, 54);
}

EACH_RELEASE(a_count_of_code_objects_that_has_run_out_proves_nothing)
{
	uint32_t count = fake->layout->interpreter_code_generation;
	uint64_t code = fake_code(fake, "first", 1);
	struct sample sample;

	fake_call(fake, thread, code, true);
	for (int round = 0; round < 2; round++) {
		if (count)
			fake_put(fake, fake->interpreter_state + count, 0, 4);
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
		assert_string_equal(sample.stack.frames[0]->name, round ? "other" : "first");
		fake_code_replace(fake, code, "other");
	}
}

EACH_RELEASE(a_reused_address_gets_its_new_name)
{
	uint64_t code = fake_code(fake, "first", 1);
	struct sample sample;

	fake_call(fake, thread, code, true);
	for (int round = 0; round < 50; round++) {
		fake_code_replace(fake, code, name_of(round));
		fake_walk(fake, thread->id, &sample);
		assert_string_equal(sample.stack.frames[0]->name, name_of(round));
	}
}

/* A known stack is taken in runs, and a new one step by step. */
EACH_RELEASE(a_reused_address_is_noticed_in_the_middle_of_a_known_stack)
{
	uint64_t code = fake_code(fake, "first", 1);
	struct sample sample;

	call_distinct(fake, thread, 40, 0);
	fake_call(fake, thread, code, false);
	call_distinct(fake, thread, 40, 0);
	for (int round = 0; round < 50; round++) {
		if (round % 2 == 0)
			fake_code_replace(fake, code, name_of(100 + round / 2));
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
		assert_int_equal(sample.stack.depth, 81);
		assert_string_equal(sample.stack.frames[40]->name, name_of(100 + round / 2));
	}
}

/* Samples once in each of as many terms as earn a lease. Each is later than any proof of it. */
static void earn_leases(struct fake_python *fake, const struct fake_thread *thread)
{
	struct sample sample;

	fake->host.options |= WALK_LEASES;
	fake->time_ns = MAX(fake->time_ns, clock_now() + 1000 * NS_PER_S);
	fake->time_ns -= fake->time_ns % (1 << LEASE_TERM_LOG);
	for (int term = 0; term <= LEASE_AFTER_TERMS; term++) {
		fake->time_ns += 1 << LEASE_TERM_LOG;
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	}
}

static size_t leased_frames(const struct fake_python *fake)
{
	const struct raw_sample *raw = &fake->host.walk.sample;
	size_t count = 0;

	for (uint32_t at = 0; at < raw->length; at++)
		count += WORD_TAG(raw->words[at]) == WORD_CODE && raw->words[at] & CODE_LEASED;
	return count;
}

EACH_RELEASE(a_lease_saves_the_proofs_of_a_term)
{
	bool leases = fake->layout->runtime_finalizing;
	struct sample sample;

	call_distinct(fake, thread, 50, 0);
	earn_leases(fake, thread);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_distinct(&sample, 50);
	assert_int_equal(leased_frames(fake), leases ? 50 : 0);
	assert_in_range(fake->reads, 1, fake->layout->frame_owner ? 5 : 53);

	/* The first sample of each term is proved in the kernel, however long the pause was. */
	fake->time_ns += NS_PER_S;
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_int_equal(leased_frames(fake), 0);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_int_equal(leased_frames(fake), leases ? 50 : 0);
}

EACH_RELEASE(frame_objects_side_by_side_take_one_read_for_a_page)
{
	uint64_t code = fake_code(fake, "again", 1), first = fake->next_free, pages;
	struct sample sample;

	for (int i = 0; i < 500; i++)
		fake_call(fake, thread, code, false);
	pages = (fake->next_free - first) / OBJECT_PAGE;
	earn_leases(fake, thread);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_int_equal(sample.stack.depth, 500);
	assert_in_range(fake->reads, 1, pages + 8);
}

/* Whether a routine's sum depends on the byte at `address`. */
static bool is_summed(struct fake_python *fake, int (*sum)(struct walk *), uint64_t address)
{
	int before = sum(&fake->host.walk);

	fake->bytes[address - FAKE_BASE] ^= 1;
	return sum(&fake->host.walk) != before;
}

EACH_RELEASE(a_sum_covers_the_last_byte_and_nothing_after_it)
{
	const struct cpython_layout *layout = fake->layout;
	struct cpython_walk *py = &fake->host.walk.cpython;
	uint64_t page_end = roundup(fake->next_free, OBJECT_PAGE) + OBJECT_PAGE;

	for (uint64_t size = 1; size < 2 * SHORT_STR_MAX; size++) {
		uint64_t object = page_end - 16 * (size % 19);
		uint64_t text_end = object + layout->str_ascii_data + size;
		uint64_t table_end = object + layout->bytes_data + size;

		fake_put(fake, object + layout->str_length, size, 8);
		fake_put(fake, object + layout->str_state,
			 FAKE_COMPACT_ASCII << layout->str_kind_shift, 4);
		py->candidate = object;
		assert_true(is_summed(fake, cpython_hash_text, text_end - 1));
		assert_true(is_summed(fake, cpython_hash_text, text_end - MIN(size, HASH_BLOCK)));
		assert_false(is_summed(fake, cpython_hash_text, text_end));

		fake_put(fake, object + layout->bytes_size, size, 8);
		memcpy(py->code + layout->code_lines, &object, sizeof(object));
		assert_true(is_summed(fake, cpython_hash_lines, table_end - 1));
		assert_true(is_summed(fake, cpython_hash_lines, table_end - size));
		assert_false(is_summed(fake, cpython_hash_lines, table_end));
	}
}

/* The first walk knows no code, and so takes a step for each frame. */
EACH_RELEASE(runs_note_all_that_steps_do)
{
	static const unsigned int options[] = { 0, WALK_ENTRIES, WALK_TASKS,
						WALK_TASKS | WALK_REQUESTS | WALK_ENTRIES };
	static struct walk by_steps;
	const struct walk *walk = &fake->host.walk;
	struct sample sample;

	for (size_t at = 0; at < ARRAY_SIZE(options); at++) {
		*thread = fake_thread(fake);
		call_distinct(fake, thread, 200, 7);
		fake->host.options = options[at];
		fake_walk(fake, thread->id, &sample);
		by_steps = *walk;
		earn_leases(fake, thread);
		fake_walk(fake, thread->id, &sample);
		assert_int_equal(walk->asyncio.entries, by_steps.asyncio.entries);
		assert_int_equal(walk->sample.length, by_steps.sample.length);
		for (uint32_t word = 0; word < walk->sample.length; word++)
			assert_int_equal(walk->sample.words[word] & ~CODE_LEASED,
					 by_steps.sample.words[word]);
	}
}

EACH_RELEASE(young_code_gets_no_lease)
{
	struct sample sample;

	call_distinct(fake, thread, 5, 0);
	fake->host.options |= WALK_LEASES;
	for (int walks = 0; walks < 3; walks++)
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_int_equal(leased_frames(fake), 0);
}

/* Earns leases under these functions, root first, and gives the number of frames without one. */
static size_t unleased_under(struct fake_python *fake, const char *const *names)
{
	struct fake_thread thread = fake_thread(fake);
	struct sample sample;

	for (const char *const *name = names; *name; name++)
		fake_call(fake, &thread, fake_code(fake, *name, 1), name == names);
	earn_leases(fake, &thread);
	assert_int_equal(fake_walk(fake, thread.id, &sample), LOSS_NONE);
	return sample.stack.depth - leased_frames(fake);
}

EACH_RELEASE(only_the_main_module_gets_a_lease)
{
#define UNLEASED(...) unleased_under(fake, (const char *[]){ __VA_ARGS__, "leaf", NULL })
	/* From 3.12 a module's proof is a single read. */
	if (fake->layout->code_version)
		return;
	assert_int_equal(UNLEASED("<module>"), 0);
	assert_int_equal(UNLEASED("_run_module_as_main", "_run_code", "<module>"), 0);
	assert_int_equal(UNLEASED("_run_module_as_main", "_run_code", "<module>", "<module>"), 1);
	assert_int_equal(UNLEASED("_run_module_as_main", "_get_module_details", "_find_and_load",
				  "<module>"),
			 1);
	assert_int_equal(UNLEASED("<module>", "load", "<module>"), 1);
#undef UNLEASED
}

EACH_RELEASE(code_that_is_replaced_under_a_lease_never_lends_its_name)
{
	uint64_t code = fake_code(fake, "first", 1);
	struct sample sample;
	enum loss loss;

	call_distinct(fake, thread, 5, 0);
	fake_call(fake, thread, code, false);
	call_distinct(fake, thread, 5, 0);
	earn_leases(fake, thread);
	fake_code_replace(fake, code, "other");
	fake->time_ns++;
	loss = fake_walk(fake, thread->id, &sample);
	assert_int_equal(loss, fake->layout->runtime_finalizing ? LOSS_CODE_FREED : LOSS_NONE);
	assert_int_equal(sample.stack.depth, loss ? 0 : 11);

	/* From the next term it has its name, and that address gets no lease again. */
	for (int round = 0; round < 3; round++) {
		earn_leases(fake, thread);
		fake_code_replace(fake, code, name_of(100 + round));
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
		assert_string_equal(sample.stack.frames[5]->name, name_of(100 + round));
	}
}

EACH_RELEASE(code_that_is_freed_as_the_interpreter_ends_keeps_its_samples)
{
	uint64_t code = fake_code(fake, "first", 1);
	struct sample sample;

	if (!fake->layout->runtime_finalizing)
		return;
	fake_call(fake, thread, code, true);
	earn_leases(fake, thread);
	fake_code_replace(fake, code, "freed");
	fake_put(fake, fake->instance.anchor + fake->layout->runtime_finalizing, thread->state, 8);
	fake->time_ns++;
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	assert_string_equal(sample.stack.frames[0]->name, "first");
}

/* A sample's loss, if its module has by the drain become a code object with so many references. */
static enum loss loss_of_a_module(struct fake_python *fake, bool in_main_thread,
				  uint64_t references)
{
	uint64_t code = fake_code(fake, "<module>", 1), type = fake_code(fake, "unused", 1);
	struct fake_thread thread = fake_thread(fake);
	struct sample sample;

	fake->tid = in_main_thread ? 0 : INT32_MAX;
	fake_call(fake, &thread, code, true);
	call_distinct(fake, &thread, 3, 0);
	earn_leases(fake, &thread);
	fake_code_replace(fake, code, "stranger");
	fake_put(fake, code, references, 8);
	fake_put(fake, code + fake->layout->object_type, type, 8);
	fake_put(fake, type + fake->layout->type_name, type, 8);
	memcpy(fake->bytes + (type - FAKE_BASE), "code", sizeof("code"));
	fake->time_ns++;
	return fake_walk(fake, thread.id, &sample);
}

EACH_RELEASE(a_main_module_that_has_returned_keeps_its_samples_unless_it_is_replaced)
{
	if (fake->layout->code_version)
		return;
	assert_int_equal(loss_of_a_module(fake, true, 0), LOSS_NONE);
	assert_int_equal(loss_of_a_module(fake, true, 1), LOSS_CODE_FREED);
	assert_int_equal(loss_of_a_module(fake, false, 0), LOSS_CODE_FREED);
}

EACH_RELEASE(the_cache_evicts_without_mixing_names_up)
{
	struct sample sample;

	call_distinct(fake, thread, 300, 0);
	for (uint32_t instance = 1; instance < 3 * CODE_SLOTS / 300; instance++) {
		fake->host.walk.instance = instance * 2654435761U;
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
		assert_distinct(&sample, 300);
	}
}

EACH_RELEASE(the_cap_keeps_the_leaf_end)
{
	uint64_t code = fake_code(fake, "again", 1), leaf = fake_code(fake, "leaf", 1);
	struct sample sample;

	for (int i = 1; i < FRAMES_MAX; i++)
		fake_call(fake, thread, code, i % 50 == 1);
	fake_call(fake, thread, code, true);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);

	for (int i = 0; i < 2 * RUN_MAX; i++) {
		fake_call(fake, thread, leaf, false);
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_TOO_DEEP);
		assert_int_equal(sample.stack.depth, FRAMES_MAX + 1);
		assert_string_equal(sample.stack.frames[0]->name, "leaf");
		assert_ptr_equal(sample.stack.frames[FRAMES_MAX], &frame_truncated);
	}
}

EACH_RELEASE(a_thread_is_found_behind_many_and_then_remembered)
{
	struct sample sample;

	call_distinct(fake, thread, 2, 0);
	for (int i = 0; i < 1000; i++)
		fake_thread(fake);
	fake_walk(fake, thread->id, &sample);
	assert_distinct(&sample, 2);
	fake_walk(fake, thread->id, &sample);
	assert_in_range(fake->reads, 1, 20);
}

EACH_RELEASE(a_thread_without_python_stops_paying_for_the_list)
{
	struct sample sample;

	for (int i = 0; i < 1000; i++)
		fake_thread(fake);
	for (int round = 0; round < 10; round++)
		assert_int_equal(fake_walk(fake, 1, &sample), LOSS_NO_FRAMES);
	assert_in_range(fake->reads, 1, 2 * THREAD_SEARCH_SHORT);
}

EACH_RELEASE(cycles_are_named)
{
	uint64_t root = fake_call(fake, thread, fake_code(fake, "root", 1), true);
	struct sample sample;

	call_distinct(fake, thread, 70, 0);
	fake_put(fake, root + fake->layout->frame_previous, thread->leaf, 8);
	for (int round = 0; round < 2; round++)
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_FRAME_CYCLE);

	fake_put(fake, thread->state + fake->layout->thread_next, thread->state, 8);
	assert_int_equal(fake_walk(fake, 1, &sample), LOSS_THREAD_LIST);
}

EACH_RELEASE(a_leaf_that_is_not_linked_yet_is_dropped)
{
	uint64_t root = fake_call(fake, thread, fake_code(fake, "root", 1), true);
	struct sample sample;

	call_distinct(fake, thread, 3, 0);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_NONE);
	fake_put(fake, thread->leaf + fake->layout->frame_previous, 8, 8);
	assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_TORN);
	if (fake->layout->frame_owner) {
		fake_put(fake, thread->leaf + fake->layout->frame_previous, 0, 8);
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_TORN);
	}
	if (fake->layout->code_frame_words) {
		fake_put(fake, thread->leaf + fake->layout->frame_previous, root, 8);
		assert_int_equal(fake_walk(fake, thread->id, &sample), LOSS_TORN);
	}
}

EACH_RELEASE(damage_gives_a_stack_or_a_reason)
{
	uint64_t start = thread->state;
	unsigned int seed = 1;

	call_distinct(fake, thread, 30, 4);
	for (int round = 0; round < 400; round++) {
		uint64_t words = (fake->next_free - start) / 8,
			 place = start + 8 * (rand_r(&seed) % words);
		uint64_t old = memory_word(&fake->instance.memory, place);
		struct sample sample;
		enum loss loss;

		fake_put(fake, place,
			 round % 2 ? start + 8 * (rand_r(&seed) % words)
				   : (uint64_t)rand_r(&seed) << round % 40,
			 8);
		fake->host.walk.instance++;
		loss = fake_walk(fake, thread->id, &sample);
		assert_true(loss != LOSS_NONE || sample.stack.depth);
		assert_in_range(sample.stack.depth, 0, FRAMES_MAX + 1);
		fake_put(fake, place, old, 8);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_cross_chunks_and_calls_from_c),
		cmocka_unit_test(a_known_stack_costs_few_reads),
		cmocka_unit_test(a_count_of_code_objects_that_has_run_out_proves_nothing),
		cmocka_unit_test(a_reused_address_gets_its_new_name),
		cmocka_unit_test(a_reused_address_is_noticed_in_the_middle_of_a_known_stack),
		cmocka_unit_test(frame_objects_side_by_side_take_one_read_for_a_page),
		cmocka_unit_test(a_sum_covers_the_last_byte_and_nothing_after_it),
		cmocka_unit_test(runs_note_all_that_steps_do),
		cmocka_unit_test(young_code_gets_no_lease),
		cmocka_unit_test(a_lease_saves_the_proofs_of_a_term),
		cmocka_unit_test(only_the_main_module_gets_a_lease),
		cmocka_unit_test(code_that_is_replaced_under_a_lease_never_lends_its_name),
		cmocka_unit_test(code_that_is_freed_as_the_interpreter_ends_keeps_its_samples),
		cmocka_unit_test(
			a_main_module_that_has_returned_keeps_its_samples_unless_it_is_replaced),
		cmocka_unit_test(the_cache_evicts_without_mixing_names_up),
		cmocka_unit_test(the_cap_keeps_the_leaf_end),
		cmocka_unit_test(a_thread_is_found_behind_many_and_then_remembered),
		cmocka_unit_test(a_thread_without_python_stops_paying_for_the_list),
		cmocka_unit_test(cycles_are_named),
		cmocka_unit_test(a_leaf_that_is_not_linked_yet_is_dropped),
		cmocka_unit_test(damage_gives_a_stack_or_a_reason),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
