/* The helper answers as the kernel does, whatever this user may do, and opens nothing else. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "kernel/perf_syscall.h"

static const struct perf_event_attr clock_attr = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_TASK_CLOCK,
	.exclude_kernel = true,
};

static int stay_as_it_is(void)
{
	return 0;
}

static int fail_to_confine(void)
{
	return -EPERM;
}

static uint64_t count_of(int event)
{
	uint64_t count;

	assert_int_equal(read(event, &count, sizeof(count)), sizeof(count));
	return count;
}

static void test_it_answers_as_the_kernel_does(void **state)
{
	int own = perf_syscall(&clock_attr, 0, -1, 0),
	    absent = perf_syscall(&clock_attr, INT_MAX, -1, 0);
	int through_helper;

	assert_int_equal(perf_start_helper(stay_as_it_is), 0);
	assert_int_equal(perf_syscall(&clock_attr, INT_MAX, -1, 0), absent);
	through_helper = perf_syscall(&clock_attr, 0, -1, 0);
	if (own < 0) {
		assert_int_equal(through_helper, own);
		return;
	}
	/* It counts the time of this thread, and not that of the helper, which sleeps. */
	for (uint64_t start = count_of(own); count_of(own) < start + 20000000;)
		;
	assert_true(count_of(through_helper) >= 19000000);
	assert_int_equal(fcntl(through_helper, F_GETFD), FD_CLOEXEC);
}

static void test_it_opens_only_what_pybpf_uses(void **state)
{
	static const struct perf_event_attr others[] = {
		{ .type = PERF_TYPE_HARDWARE },
		{ .type = PERF_TYPE_TRACEPOINT },
		{ .type = PERF_TYPE_BREAKPOINT, .exclude_kernel = false },
	};

	assert_int_equal(perf_start_helper(stay_as_it_is), 0);
	for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
		assert_int_equal(perf_syscall(&others[i], 0, -1, 0), -EINVAL);
}

static void test_one_that_cannot_confine_itself_opens_nothing(void **state)
{
	assert_int_equal(perf_start_helper(fail_to_confine), 0);
	assert_int_equal(perf_syscall(&clock_attr, 0, -1, 0), -EPIPE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_it_answers_as_the_kernel_does),
		cmocka_unit_test(test_it_opens_only_what_pybpf_uses),
		cmocka_unit_test(test_one_that_cannot_confine_itself_opens_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
