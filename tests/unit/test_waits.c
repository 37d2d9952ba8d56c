/* The source of waits: their reasons, their accounting, idleness and the holders of locks. */
#include <sys/stat.h>

#include "bpf/abi/ticks.h"
#include "source/waits/account.h"
#include "source/waits/blocked.h"
#include "source_fixture.h"

#define FUTEX 0x7000

FRAME(queue_get, "get", "/usr/lib/python3/queue.py");
FRAME(condition_wait, "wait", "/usr/lib/python3/threading.py");
FRAME(wsgi_app, "wsgi_app", "/usr/lib/python3/site-packages/flask/app.py");
FRAME(communicate, "communicate", "/usr/lib/python3/subprocess.py");

/* Thread 1 is blocked in a call, having had `ran_us` of CPU time so far. */
static void blocks(long syscall, int flags, int from_ms, int to_ms, int ran_us, struct stack stack)
{
	REPLAY(TRIGGER_WAIT, 1, to_ms, stack, DETAIL(DETAIL_WAIT, flags),
	       DETAIL(DETAIL_SYSCALL, syscall), DETAIL(DETAIL_BLOCKED_NS, MS(to_ms - from_ms)),
	       DETAIL(DETAIL_QUEUED_NS, 0), DETAIL(DETAIL_RAN_NS, 1000ULL * ran_us),
	       DETAIL(DETAIL_FUTEX, FUTEX));
}

static void unlocks(int tid, int ms, uint64_t futex, struct stack stack)
{
	REPLAY(TRIGGER_UNLOCK, tid, ms, stack, DETAIL(DETAIL_WOKEN_TID, 1),
	       DETAIL(DETAIL_FUTEX, futex));
}

static void each_call_has_its_reason(void **state)
{
	static const struct {
		struct blocking_call call;
		enum wait_reason reason;
	} cases[] = {
		{ { SYS_futex, WAITED_FOR_GIL, .file_mode = 0 }, WAIT_GIL },
		{ { SYS_futex, 0, .file_mode = 0 }, WAIT_LOCK },
		{ { SYS_futex, WAITED_STOPPED, .file_mode = 0 }, WAIT_OTHER },
		{ { SYS_clock_nanosleep, 0, .file_mode = 0 }, WAIT_SLEEP },
		{ { SYS_pselect6, WAITED_FOR_NO_FILE, .file_mode = 0 }, WAIT_SLEEP },
		{ { SYS_pselect6, 0, .file_mode = 0 }, WAIT_NETWORK },
		{ { SYS_read, 0, .file_mode = S_IFSOCK }, WAIT_NETWORK },
		{ { SYS_read, 0, .file_mode = S_IFREG }, WAIT_DISK },
		{ { SYS_read, 0, .file_mode = S_IFIFO }, WAIT_OTHER },
		{ { SYS_fsync, WAITED_UNINTERRUPTIBLY, .file_mode = 0 }, WAIT_DISK },
		{ { SYS_mmap, WAITED_UNINTERRUPTIBLY, .file_mode = 0 }, WAIT_OTHER },
		{ { SYS_wait4, 0, .file_mode = 0 }, WAIT_CHILD },
		{ { -1, WAITED_UNINTERRUPTIBLY, .file_mode = 0 }, WAIT_PAGE_FAULT },
	};

	for (size_t at = 0; at < ARRAY_SIZE(cases); at++)
		assert_int_equal(call_reason(&cases[at].call, &STACK(&handle, &module)),
				 cases[at].reason);
	assert_int_equal(call_reason(&(struct blocking_call){ SYS_read, .file_mode = S_IFIFO },
				     &STACK(&communicate, &handle)),
			 WAIT_CHILD);
}

static void waits_that_resume_at_once_are_one_event(void **state)
{
	for (int step = 0; step < 6; step++) {
		blocks(SYS_recvfrom, 0, 100 + 10 * step, 110 + 10 * step, 50 * step,
		       STACK(&parse, &wsgi_app));
		flush_at(111 + 10 * step, FLUSH_TICK);
	}
	assert_int_equal(fixture.reported, 0);

	blocks(SYS_recvfrom, 0, 165, 200, 5000, STACK(&parse, &wsgi_app));
	assert_last(EVENT_WAIT, 100, 160, "parse");
	assert_int_equal(fixture.last.wakeups, 5);

	blocks(SYS_recvfrom, 0, 200, 300, 5050, STACK(&render, &wsgi_app));
	assert_last(EVENT_WAIT, 165, 200, "parse");
	assert_int_equal(fixture.last.wakeups, 0);
}

static void a_thread_is_idle_where_it_keeps_returning(void **state)
{
	cause_list ranked;

	fixture.options.idle_events = true;
	for (int ms = 100; ms < 1000; ms += 100) {
		blocks(SYS_recvfrom, 0, ms, ms + 60, 100 * ms, STACK(&handle, &module));
		blocks(SYS_recvfrom, 0, ms + 60, ms + 90, 100 * ms,
		       STACK(&parse, &handle, &module));
	}
	time_passes();
	ranked = causes_rank(fixture.causes);
	assert_int_equal(ranked.count, 3);
	vec_for_each(&ranked, cause)
		assert_int_equal(cause_is_idle(fixture.causes, *cause, MS(1000)),
				 !strcmp((*cause)->function->name, "handle"));
	vec_release(&ranked);
}

static void a_queue_is_idle_unless_a_request_waits_for_it(void **state)
{
	blocks(SYS_futex, 0, 100, 200, 0, STACK(&condition_wait, &queue_get, &module));
	time_passes();
	assert_int_equal(fixture.reported, 0);

	blocks(SYS_futex, 0, 200, 300, 0, STACK(&condition_wait, &queue_get, &handle, &wsgi_app));
	time_passes();
	assert_last(EVENT_WAIT, 200, 300, "wait");
}

static void the_thread_that_releases_a_mutex_is_its_holder(void **state)
{
	runs(2, 100, 160, STACK(&parse, &module));
	runs(2, 160, 200, STACK(&parse, &render, &module));
	unlocks(2, 200, FUTEX, STACK(&render, &module));
	blocks(SYS_futex, WAITED_FOR_MUTEX, 100, 200, 0, STACK(&handle, &module));
	time_passes();
	assert_int_equal(fixture.last.holder.tid, 2);
	assert_true(stack_equal(&fixture.last.holder.stack, &STACK(&parse, &render, &module)));
}

static void what_is_no_mutex_has_no_holder(void **state)
{
	static const struct {
		int flags, unlocked_after_ms;
		uint64_t futex;
	} cases[] = {
		{ WAITED_FOR_NO_MUTEX, 50, FUTEX },
		{ WAITED_FOR_MUTEX, 50, FUTEX + 8 },
		{ WAITED_FOR_MUTEX, -1, FUTEX },
	};

	for (size_t at = 0, ms = 100; at < ARRAY_SIZE(cases); at++, ms += 100) {
		unlocks(2, (int)ms + cases[at].unlocked_after_ms, cases[at].futex, STACK(&render));
		blocks(SYS_futex, cases[at].flags, (int)ms, (int)ms + 50, 0,
		       STACK(&handle, &wsgi_app));
		time_passes();
		assert_int_equal(fixture.reported, at + 1);
		assert_int_equal(fixture.last.holder.tid, 0);
	}
}

static void only_a_cycle_of_endless_waits_is_a_deadlock(void **state)
{
	/* By tid, from 1. */
	static const struct blockage expected[] = {
		{ .holder = 2, .endless = true, .stuck = true },
		{ .holder = 3, .endless = true, .deadlocked = true },
		{ .holder = 2, .endless = true, .deadlocked = true },
		{ .holder = 1, .endless = true, .stuck = true },
		{ .holder = 6, .endless = true },
		{ .holder = 5 },
		{ .holder = 7, .endless = true, .deadlocked = true },
		{ .endless = true },
	};
	thread_view_list views = { 0 };

	for (size_t at = 0; at < ARRAY_SIZE(expected); at++)
		vec_push(&views, (struct thread_view){ .sample.tid = (int)at + 1,
						       .blockage.holder = expected[at].holder,
						       .blockage.endless = expected[at].endless });
	deadlocks_mark(&views);
	for (size_t at = 0; at < ARRAY_SIZE(expected); at++) {
		assert_int_equal(views.items[at].blockage.deadlocked, expected[at].deadlocked);
		assert_int_equal(views.items[at].blockage.stuck, expected[at].stuck);
	}
	vec_release(&views);
}

static void a_wait_is_split_where_the_thread_was_woken(void **state)
{
	sleeps(100, 160, 165, STACK(&handle, &module));
	time_passes();
	assert_int_equal(fixture.counts[WAIT_SLEEP], 60);
	assert_int_equal(fixture.counts[WAIT_RUN_QUEUE], 5);
	assert_int_equal(fixture.reported, 1);
	assert_last(EVENT_WAIT, 100, 165, "handle");

	sleeps(200, 260, 300, STACK(&handle, &module));
	assert_last(EVENT_WAIT, 260, 300, "handle");
	assert_int_equal(fixture.last.reason, WAIT_RUN_QUEUE);
	time_passes();
	assert_int_equal(fixture.reported, 3);
	assert_last(EVENT_WAIT, 200, 260, "handle");
}

static void only_the_part_within_the_run_counts(void **state)
{
	sleeps(0, 100, 100, STACK(&handle, &module));
	time_passes();
	assert_last(EVENT_WAIT, START_MS, 100, "handle");
	assert_false(fixture.last.unfinished);

	flush_at(200, FLUSH_END);
	sleeps(150, 230, 230, STACK(&parse, &module));
	assert_last(EVENT_WAIT, 150, 200, "parse");
	assert_true(fixture.last.unfinished);
	assert_int_equal(fixture.counts[WAIT_SLEEP], 100);
}

static void however_a_wait_is_cut_it_counts_once(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 200; round++) {
		struct wait_account *account = wait_account_new(&fixture.outlet.host);
		uint64_t start_ns = MS(100) + rand_r(&seed) % MS(10), end_ns = start_ns;
		struct wait wait = { sample_of(1, 0, STACK(&handle, &module)),
				     { .syscall = SYS_clock_nanosleep },
				     .start_ns = start_ns,
				     .id = start_ns };

		fixture.counts[WAIT_SLEEP] = 0;
		for (int cuts = rand_r(&seed) % 12; cuts; cuts--) {
			wait.woken_ns = wait.end_ns = end_ns += rand_r(&seed) % MS(7);
			wait_account_ongoing(account, &wait, false);
			wait_account_expire(account);
		}
		wait.woken_ns = wait.end_ns = end_ns += rand_r(&seed) % MS(7);
		wait_account_ended(account, &wait);
		assert_int_equal(fixture.counts[WAIT_SLEEP],
				 ticks_between(start_ns, end_ns, MS(1)));
		wait_account_free(account);
	}
}

static void a_snapshot_that_failed_is_tried_again(void **state)
{
	struct stack stack = STACK(&handle, &module);

	fixture.thread = (struct thread_wait){ .pid = PID, .tid = 1, .since_ns = MS(100) };
	vec_push(&fixture.views,
		 (struct thread_view){ sample_of(1, MS(300), stack), .state = 'R' });
	fixture.snapshot_failures = 1;
	flush_at(200, FLUSH_WINDOW);
	assert_int_equal(fixture.counts[WAIT_RUN_QUEUE], 0);
	flush_at(300, FLUSH_WINDOW);
	assert_int_equal(fixture.counts[WAIT_RUN_QUEUE], 200);

	sleeps(100, 100, 350, stack);
	assert_int_equal(fixture.counts[WAIT_RUN_QUEUE], 250);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_has_its_reason),
		WITH_FIXTURE(waits_that_resume_at_once_are_one_event),
		WITH_FIXTURE(a_thread_is_idle_where_it_keeps_returning),
		WITH_FIXTURE(a_queue_is_idle_unless_a_request_waits_for_it),
		WITH_FIXTURE(the_thread_that_releases_a_mutex_is_its_holder),
		WITH_FIXTURE(what_is_no_mutex_has_no_holder),
		cmocka_unit_test(only_a_cycle_of_endless_waits_is_a_deadlock),
		WITH_FIXTURE(a_wait_is_split_where_the_thread_was_woken),
		WITH_FIXTURE(only_the_part_within_the_run_counts),
		WITH_FIXTURE(however_a_wait_is_cut_it_counts_once),
		WITH_FIXTURE(a_snapshot_that_failed_is_tried_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
