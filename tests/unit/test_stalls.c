/* The source of an event loop's stalls. */
#include "source_fixture.h"

FRAME(turn, "_run_once", "/usr/lib/python3/asyncio/base_events.py");
FRAME(select_, "select", "/usr/lib/python3/selectors.py");

static void polls(int last_ms, int now_ms)
{
	REPLAY(TRIGGER_POLL, 1, now_ms, STACK(&select_, &turn, &module),
	       DETAIL(DETAIL_UNPOLLED_NS, MS(now_ms - last_ms)));
}

static void a_stall_is_blamed_on_what_filled_it(void **state)
{
	runs(1, 100, 110, STACK(&parse, &handle, &turn, &module));
	sleeps(110, 180, 180, STACK(&render, &handle, &turn, &module));
	polls(100, 180);
	assert_last(EVENT_STALL, 100, 180, "render");
	assert_int_equal(fixture.last.reason, WAIT_SLEEP);
}

static void a_long_stall_is_blamed_on_all_of_its_samples(void **state)
{
	runs(1, 100, 90100, STACK(&parse, &handle, &turn, &module));
	runs(1, 90100, 140100, STACK(&render, &handle, &turn, &module));
	polls(100, 140100);
	assert_last(EVENT_STALL, 100, 140100, "parse");
}

static void a_stall_that_goes_on_is_reported_at_the_end(void **state)
{
	fixture.thread = (struct thread_wait){ .pid = PID, .tid = 1 };
	fixture.poll = (struct last_poll){ 1, MS(100) };
	runs(1, 100, 200, STACK(&parse, &handle, &turn, &module));
	flush_at(200, FLUSH_END);
	assert_last(EVENT_STALL, 100, 200, "parse");
	assert_true(fixture.last.unfinished);
}

static void a_stall_with_no_stack_is_counted(void **state)
{
	struct event_totals totals = { 0 };

	runs(1, 100, 180, (struct stack){ 0 });
	polls(100, 180);
	sources_totals(&fixture.sources, &totals);
	assert_int_equal(fixture.reported, 0);
	assert_int_equal(totals.without_stack, 1);

	/* The poll's own stack is not needed. */
	runs(1, 200, 280, STACK(&parse, &turn, &module));
	REPLAY(TRIGGER_POLL, 1, 280, (struct stack){ 0 }, DETAIL(DETAIL_UNPOLLED_NS, MS(80)));
	assert_last(EVENT_STALL, 200, 280, "parse");
}

static void time_outside_the_loop_or_in_the_run_queue_is_no_stall(void **state)
{
	runs(1, 100, 105, STACK(&handle, &turn, &module));
	runs(1, 105, 200, STACK(&parse, &module));
	polls(100, 200);
	assert_int_equal(fixture.reported, 0);

	runs(1, 300, 302, STACK(&handle, &turn, &module));
	sleeps(302, 302, 400, STACK(&handle, &turn, &module));
	polls(300, 400);
	assert_int_equal(fixture.reported, 1);
	assert_int_equal(fixture.last.kind, EVENT_WAIT);
}

static void a_stall_and_the_wait_behind_it_are_ranked_once(void **state)
{
	cause_list ranked;

	sleeps(100, 180, 180, STACK(&render, &turn, &module));
	polls(99, 181);
	assert_int_equal(fixture.reported, 2);
	ranked = causes_rank(fixture.causes);
	assert_int_equal(ranked.count, 1);
	assert_int_equal(ranked.items[0]->lost_ns, MS(82));
	assert_int_equal(ranked.items[0]->count, 1);
	assert_int_equal(ranked.items[0]->stalls, 1);
	vec_release(&ranked);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(a_stall_is_blamed_on_what_filled_it),
		WITH_FIXTURE(a_long_stall_is_blamed_on_all_of_its_samples),
		WITH_FIXTURE(a_stall_that_goes_on_is_reported_at_the_end),
		WITH_FIXTURE(a_stall_with_no_stack_is_counted),
		WITH_FIXTURE(time_outside_the_loop_or_in_the_run_queue_is_no_stall),
		WITH_FIXTURE(a_stall_and_the_wait_behind_it_are_ranked_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
