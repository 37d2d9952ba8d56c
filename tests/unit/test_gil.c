/* The source of waits for the GIL. */
#include "source_fixture.h"

static void waits_for_gil(int from_ms, int so_far_ms)
{
	REPLAY(TRIGGER_WAIT, 1, so_far_ms, STACK(&handle, &module),
	       DETAIL(DETAIL_WAIT, WAITED_FOR_GIL), DETAIL(DETAIL_SYSCALL, SYS_futex),
	       DETAIL(DETAIL_BLOCKED_NS, MS(5)), DETAIL(DETAIL_QUEUED_NS, 0),
	       DETAIL(DETAIL_GIL_SO_FAR_NS, MS(so_far_ms - from_ms)));
}

static void gets_gil(int from_ms, int to_ms)
{
	REPLAY(TRIGGER_GIL_TAKEN, 1, to_ms, (struct stack){ 0 },
	       DETAIL(DETAIL_GIL_NS, MS(to_ms - from_ms)));
}

static void the_holder_is_whoever_had_the_gil_for_most_of_the_wait(void **state)
{
	runs(2, START_MS, 110, STACK(&parse, &module));
	runs_in(&(struct process){ .pid = PID + 1 }, 4, 100, 150, STACK(&parse, &module));
	runs(3, 110, 150, STACK(&render, &module));
	waits_for_gil(100, 120);
	gets_gil(99, 150);
	assert_int_equal(fixture.reported, 0);

	gets_gil(100, 150);
	assert_int_equal(fixture.reported, 1);
	assert_last(EVENT_GIL, 100, 150, "handle");
	assert_int_equal(fixture.last.holder.tid, 3);
	assert_string_equal(fixture.last.holder.stack.frames[0]->name, "render");
}

static void a_holder_that_was_not_seen_is_not_made_up(void **state)
{
	runs(2, START_MS, 100, STACK(&parse, &module));
	waits_for_gil(100, 120);
	sources_process_ended(&fixture.sources, &fixture.instance);
	assert_int_equal(fixture.reported, 1);
	assert_int_equal(fixture.last.holder.tid, 0);
	assert_int_equal(fixture.last.holder.stack.depth, 0);
}

static void a_thread_that_runs_on_has_got_the_gil(void **state)
{
	waits_for_gil(100, 120);
	fixture.thread = (struct thread_wait){
		.pid = PID, .tid = 1, .gil_since_ns = MS(100), .gil_until_ns = MS(140)
	};
	flush_at(141, FLUSH_TICK);
	assert_int_equal(fixture.reported, 0);
	flush_at(200, FLUSH_TICK);
	assert_last(EVENT_GIL, 100, 140, "handle");
	assert_false(fixture.last.unfinished);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(the_holder_is_whoever_had_the_gil_for_most_of_the_wait),
		WITH_FIXTURE(a_holder_that_was_not_seen_is_not_made_up),
		WITH_FIXTURE(a_thread_that_runs_on_has_got_the_gil),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
