/* The collector's statistics, read while the collector writes them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/cpython/gc.h"
#include "tests/unit/fake_python.h"

#include <cmocka.h>

#define WORD_SIZE 8

/* A 3.15 whose collector gets on by a few stores between any two words that we read. */
static struct {
	struct fake_python *fake;
	const struct latency_layout *layout;
	struct memory plain;
	uint64_t stats;
	unsigned int seed, pace;
	uint32_t sequence;
	uint64_t collections, stored;
} target;

/* Every word of a whole entry holds the number of its collection. */
static void collector_step(void)
{
	const struct latency_layout *layout = target.layout;
	uint64_t entry = target.collections % layout->young_entries * layout->entry_size;

	if (target.sequence % 2 && target.stored < layout->entry_size) {
		fake_put(target.fake, target.stats + entry + target.stored, target.collections,
			 WORD_SIZE);
		target.stored += WORD_SIZE;
		return;
	}
	target.collections += ++target.sequence % 2;
	target.stored = 0;
	fake_put(target.fake, target.stats + layout->stats_sequence, target.sequence, 4);
}

static int read_while_collecting(const struct memory *memory, uint64_t address, void *to,
				 size_t size)
{
	int err = 0;

	for (size_t at = 0; !err && at < size; at += WORD_SIZE) {
		if (target.pace && rand_r(&target.seed) % target.pace == 0)
			for (int steps = 1 + rand_r(&target.seed) % 9; steps; steps--)
				collector_step();
		else if (target.pace && target.sequence % 2 && rand_r(&target.seed) % 8 == 0)
			collector_step();
		err = target.plain.read(memory, address + at, (char *)to + at,
					MIN(WORD_SIZE, size - at));
	}
	return err;
}

static int target_open(void **state)
{
	struct fake_python *fake = fake_python_new((struct cpython_release){ 15, 0 });
	struct cpython_build *build = (struct cpython_build *)fake->interpreter.notes;
	struct latency_layout *layout = &fake->interpreter.layout.latency;

	memset(&target, 0, sizeof(target));
	fake_export_latency(fake);
	cpython_latency_derive(build, layout);
	target.fake = fake;
	target.layout = layout;
	target.stats = fake->next_free;
	target.plain = fake->instance.memory;
	fake_put(fake, fake->interpreter_state + layout->interpreter_gc + layout->gc_stats,
		 target.stats, WORD_SIZE);
	fake->instance.memory.read = read_while_collecting;
	return 0;
}

static int target_close(void **state)
{
	fake_python_free(target.fake);
	return 0;
}

static void no_record_is_torn(void **state)
{
	struct error error;

	target.pace = 400;
	for (int round = 0; round < 1000; round++) {
		gc_record_list records = { 0 };

		assert_int_equal(cpython_gc_stats(&target.fake->instance, false, &records, &error),
				 0);
		assert_int_equal(records.count,
				 target.layout->young_entries + 2 * target.layout->old_entries);
		vec_for_each(&records, record) {
			assert_int_equal(record->start_ns, record->collections);
			assert_int_equal(record->heap_size, record->collections);
		}
		vec_release(&records);
	}
	assert_true(target.collections > 100);
}

static void another_size_is_refused_with_both(void **state)
{
	struct latency_layout *layout = &target.fake->interpreter.layout.latency;
	gc_record_list records = { 0 };
	struct error error;
	char words[80];

	layout->stats_size += 64;
	snprintf(words, sizeof(words), "are %u bytes long, and this pybpf expects %u",
		 layout->stats_size, layout->stats_size - 64);
	assert_int_equal(cpython_gc_stats(&target.fake->instance, false, &records, &error),
			 -EPROTO);
	assert_non_null(strstr(error.text, words));
	assert_int_equal(records.count, 0);
}

static void a_ring_that_is_not_there_is_an_error(void **state)
{
	const struct latency_layout *layout = target.layout;
	gc_record_list records = { 0 };
	struct error error;

	fake_put(target.fake,
		 target.fake->interpreter_state + layout->interpreter_gc + layout->gc_stats, 8, 8);
	assert_int_equal(cpython_gc_stats(&target.fake->instance, true, &records, &error), -EFAULT);
	assert_int_equal(records.count, 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, target_open, target_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(no_record_is_torn),
		TEST(another_size_is_refused_with_both),
		TEST(a_ring_that_is_not_there_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
