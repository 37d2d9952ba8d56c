/* The order in which windows are tried, against a simulated receiver and clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/backlog.h"

#define INTERVAL_NS (10 * NS_PER_S)
#define WINDOWS 720

struct simulation {
	bool (*takes)(uint64_t window, uint64_t now_ns);
	bool ambiguous;
	uint64_t asked_ns;

	uint64_t taken_ns[WINDOWS], given_up_ns[WINDOWS];
	size_t tries, out_of_order;
};

static void try_one(struct simulation *run, struct backlog *backlog, uint64_t now)
{
	size_t at = backlog_next(backlog, now);
	uint64_t window = backlog->windows.items[at].span.start_ns;
	bool taken = run->takes(window, now), given_up = !taken && backlog_gives_up(backlog, at);

	run->tries++;
	run->out_of_order += taken && at;
	run->taken_ns[window] = taken ? now : 0;
	run->given_up_ns[window] = given_up ? now : 0;
	backlog_conclude(backlog, at,
			 (struct outcome){ taken, taken || given_up, run->ambiguous,
					   taken ? 0 : run->asked_ns },
			 now);
}

/* Window N is stored at the end of interval N, and a request takes a millisecond. */
static void simulate(struct simulation *run)
{
	struct backlog backlog = { 0 };
	uint64_t now = 0;

	for (uint64_t window = 0; window < WINDOWS; window++) {
		now = MAX(now, (window + 1) * INTERVAL_NS);
		backlog_add(&backlog, (struct span){ .start_ns = window });
		while (MAX(now, backlog_due(&backlog)) < (window + 2) * INTERVAL_NS) {
			now = MAX(now, backlog_due(&backlog)) + NS_PER_MS;
			try_one(run, &backlog, now);
		}
	}
	vec_release(&backlog.windows);
}

static bool after_an_hour(uint64_t window, uint64_t now_ns)
{
	return now_ns > 3600 * NS_PER_S;
}

static void an_outage_loses_nothing_and_is_not_hammered(void **state)
{
	for (int ambiguous = 0; ambiguous < 2; ambiguous++) {
		struct simulation run = { after_an_hour, .ambiguous = ambiguous };

		simulate(&run);
		for (size_t window = 0; window < WINDOWS; window++)
			assert_true(run.taken_ns[window]);
		assert_int_equal(run.out_of_order, 0);
		assert_in_range(run.tries - WINDOWS, 60, 200);
	}
}

static bool all_but_three(uint64_t window, uint64_t now_ns)
{
	return window < 10 || window > 12;
}

static void bad_windows_hold_up_the_rest_only_for_a_while(void **state)
{
	for (int kind = 0; kind < 3; kind++) {
		struct simulation run = { all_but_three, .ambiguous = kind,
					  .asked_ns = kind == 2 ? NS_PER_S : 0 };

		simulate(&run);
		for (uint64_t window = 0; window < WINDOWS; window++) {
			uint64_t stored_ns = (window + 1) * INTERVAL_NS;

			if (all_but_three(window, 0))
				assert_in_range(run.taken_ns[window] - stored_ns, 1,
						(kind ? 60 : 600) * NS_PER_S);
			else
				assert_in_range(run.given_up_ns[window] - stored_ns, 200 * NS_PER_S,
						1200 * NS_PER_S);
		}
	}
}

/* Window 10 is refused until it has been deferred, and then all are, for an hour. */
static bool outage_after_a_deferral(uint64_t window, uint64_t now_ns)
{
	return now_ns > 3600 * NS_PER_S || (window != 10 && now_ns < 150 * NS_PER_S);
}

static void an_outage_does_not_count_against_a_deferred_window(void **state)
{
	struct simulation run = { outage_after_a_deferral, .ambiguous = true };

	simulate(&run);
	assert_true(run.out_of_order);
	for (size_t window = 0; window < WINDOWS; window++)
		assert_true(run.taken_ns[window]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_outage_loses_nothing_and_is_not_hammered),
		cmocka_unit_test(bad_windows_hold_up_the_rest_only_for_a_while),
		cmocka_unit_test(an_outage_does_not_count_against_a_deferred_window),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
