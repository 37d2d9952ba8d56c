/* When samples are due, and whom a native thread works for, from made-up records. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmocka.h>

#include "bpf/abi/pools.h"
#include "bpf/abi/ticks.h"
#include "source/pool.h"

#define PERIOD_NS 10000000ULL

enum {
	PYTHON = 0x100000,
	LIBC = 0x200000,
	BLAS = 0x300000,
	POLARS = 0x400000
};

static void each_part_of_a_period_gets_its_ticks(void **state)
{
	for (uint64_t part = 0; part < 5; part++) {
		uint64_t ticks = 0, start_ns = 12345 * PERIOD_NS + part * PERIOD_NS / 5;

		for (int period = 0; period < 400; period++, start_ns += PERIOD_NS)
			ticks += ticks_between(start_ns, start_ns + PERIOD_NS / 5, PERIOD_NS);
		assert_in_range(ticks, 76, 84);
	}
}

static void a_drifting_clock_counts_nominal_periods_evenly(void **state)
{
	for (uint32_t clock = 0; clock < 2 * DRIFT_CHOICES; clock++) {
		uint64_t actual_ns = drifting_period(PERIOD_NS, clock), fifths[5] = { 0 };
		uint32_t nth = 1;

		assert_in_range(actual_ns, PERIOD_NS + 1, drifting_period_max(PERIOD_NS));
		assert_int_not_equal(actual_ns, drifting_period(PERIOD_NS, clock + 1));
		for (; nth * actual_ns < 5000 * PERIOD_NS; nth++)
			fifths[nth * actual_ns % PERIOD_NS * 5 / PERIOD_NS] +=
				drifting_count(nth, actual_ns, PERIOD_NS);
		for (int at = 0; at < 5; at++)
			assert_in_range(fifths[at], 980, 1020);
	}
}

static struct raw_sample raw;
static struct frame product = { .name = "product" }, sort = { .name = "sort" };

static int set_up(void **state)
{
	struct mapping mappings[] = {
		{ PYTHON, PYTHON + 4096, .inode = 1, .executable = true, .path = "/bin/host" },
		{ LIBC, LIBC + 4096, .inode = 2, .executable = true, .path = "/lib/libc.so.6" },
		{ BLAS, BLAS + 4096, .inode = 3, .executable = true, .path = "/lib/libblas.so" },
		{ POLARS, POLARS + 4096, .inode = 4, .executable = true, .path = "/polars.so" },
	};

	*state = pool_new(getpid(), "python");
	pool_set_maps(*state, &(mapping_list){ mappings, ARRAY_SIZE(mappings), 0 }, PYTHON + 8192);
	return 0;
}

static int tear_down(void **state)
{
	pool_free(*state);
	return 0;
}

/* The values end with a 0. */
static struct stack take(struct pool *pool, enum trigger trigger, uint32_t tid, uint16_t flags,
			 struct frame *frame, const uint64_t *values)
{
	struct stack stack = { frame ? &frame : NULL, frame != NULL };

	raw.trigger = trigger;
	raw.tid = tid;
	raw.flags = flags;
	for (raw.length = 0; *values; values++)
		raw.words[raw.length++] =
			WORD(trigger == TRIGGER_SURVEY ? WORD_CALLER : WORD_SCANNED, *values);
	pool_take(pool, &raw, &stack);
	return frame ? (struct stack){ 0 } : stack;
}

#define VALUES(...) ((const uint64_t[]){ __VA_ARGS__, 0 })
#define PARKED(tid, frame, ...)                                                                    \
	take(*state, TRIGGER_CALLER, tid, SAMPLE_PARKED, frame, VALUES(__VA_ARGS__))
#define SURVEY(...) take(*state, TRIGGER_SURVEY, 0, 0, NULL, VALUES(__VA_ARGS__))

static const char *served_by(struct pool *pool, uint32_t tid, uint64_t library)
{
	struct stack stack =
		take(pool, TRIGGER_CPU, tid, SAMPLE_NO_PYTHON, NULL, VALUES(LIBC, library));

	if (!stack.depth)
		return "dropped";
	assert_int_equal(stack.frames[0]->marker, MARKER_NATIVE_THREAD);
	return stack.depth > 1 ? stack.frames[1]->name : "root";
}

static void only_the_one_caller_of_its_library_is_served(void **state)
{
	PARKED(1, &product, LIBC, BLAS, PYTHON);
	PARKED(2, &sort, LIBC, POLARS, PYTHON, BLAS);
	SURVEY(1, 2);
	assert_string_equal(served_by(*state, 8, BLAS), "product");
	assert_string_equal(served_by(*state, 9, POLARS), "sort");

	SURVEY(2);
	assert_string_equal(served_by(*state, 8, BLAS), "root");

	PARKED(2, &sort, BLAS);
	SURVEY(1, 2);
	assert_string_equal(served_by(*state, 8, BLAS), "root");
}

static void a_leftover_address_of_the_interpreter_hides_no_call(void **state)
{
	PARKED(1, &product, LIBC, PYTHON, LIBC, BLAS, PYTHON);
	PARKED(2, &sort, LIBC, PYTHON, LIBC, PYTHON, POLARS);
	PARKED(3, &sort, LIBC, PYTHON, POLARS);
	SURVEY(1, 2, 3);
	assert_string_equal(served_by(*state, 8, BLAS), "product");
	assert_string_equal(served_by(*state, 9, POLARS), "root");
}

static void a_running_caller_is_known_by_its_own_sample(void **state)
{
	take(*state, TRIGGER_CALLER, 1, 0, &product, VALUES(BLAS));
	SURVEY(1);
	assert_string_equal(served_by(*state, 8, BLAS), "root");
	take(*state, TRIGGER_CPU, 1, SAMPLE_SCANNED, &product, VALUES(BLAS));
	assert_string_equal(served_by(*state, 8, BLAS), "product");
}

static void a_python_thread_that_starts_is_not_native(void **state)
{
	for (int sample = 0; sample < 3; sample++)
		assert_string_equal(served_by(*state, 8, PYTHON), "dropped");
	assert_string_equal(served_by(*state, 8, PYTHON), "root");
}

static const char *shown_name(struct pool *pool, const char comm[static THREAD_NAME_SIZE])
{
	struct stack stack = { 0 };

	raw = (struct raw_sample){ .trigger = TRIGGER_CPU, .tid = 9, .flags = SAMPLE_NO_PYTHON };
	raw.words[raw.length++] = WORD(WORD_SCANNED, BLAS);
	for (size_t at = 0; at < THREAD_NAME_SIZE; at += THREAD_NAME_WORD_SIZE) {
		uint32_t part;

		memcpy(&part, comm + at, sizeof(part));
		raw.words[raw.length++] = WORD(WORD_THREAD_NAME, part);
	}
	pool_take(pool, &raw, &stack);
	return stack.frames[0]->name;
}

static void a_thread_is_not_named_by_a_title_that_it_inherited(void **state)
{
	const char title[THREAD_NAME_SIZE] = "amqp://me:pw@", own[THREAD_NAME_SIZE] = "blas-1";

	assert_int_equal(prctl(PR_SET_NAME, title), 0);
	assert_string_equal(shown_name(*state, title), "[native thread python]");
	assert_string_equal(shown_name(*state, own), "[native thread blas-1]");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_part_of_a_period_gets_its_ticks),
		cmocka_unit_test(a_drifting_clock_counts_nominal_periods_evenly),
		TEST(only_the_one_caller_of_its_library_is_served),
		TEST(a_leftover_address_of_the_interpreter_hides_no_call),
		TEST(a_running_caller_is_known_by_its_own_sample),
		TEST(a_python_thread_that_starts_is_not_native),
		TEST(a_thread_is_not_named_by_a_title_that_it_inherited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
