/* Collections timed from samples, against a simulated interpreter that knows their true lengths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/clock.h"
#include "model/stack.h"
#include "source/gc/sampled.h"

#include <cmocka.h>

#define MS(count) ((uint64_t)(count)*NS_PER_MS)
#define PERIOD_NS MS(2)
#define THRESHOLD_NS MS(20)
#define COLLECTOR 1
#define BYSTANDER 2

static struct frame trigger = { .name = "trigger", .file = "a.py", .path = "a.py" };
static struct frame finalizer = { .name = "__del__", .file = "a.py", .path = "a.py" };

struct fixture {
	struct gc_sampled *collections;
	struct process process;
	struct labels labels;
	struct gc_reading reading;
	uint64_t now_ns, tick_ns;
	uint32_t interpreter;
	bool guessed;

	struct thread_event last;
	size_t reported, missed;
};

static void on_report(void *context, const struct thread_event *pause)
{
	struct fixture *fixture = context;

	assert_int_equal(pause->stack.depth, 1);
	assert_string_equal(pause->stack.frames[0]->name, trigger.name);
	fixture->last = *pause;
	fixture->reported++;
}

static void on_miss(void *context, const struct process *process)
{
	((struct fixture *)context)->missed++;
}

static int fixture_open(void **state)
{
	struct fixture *fixture = xcalloc(1, sizeof(*fixture));

	fixture->now_ns = fixture->tick_ns = NS_PER_S;
	fixture->guessed = true;
	fixture->collections = gc_sampled_new(&(struct gc_sampled_options){
		THRESHOLD_NS, PERIOD_NS, fixture, on_report, on_miss });
	*state = fixture;
	return 0;
}

static int fixture_close(void **state)
{
	gc_sampled_free(((struct fixture *)*state)->collections);
	free(*state);
	return 0;
}

enum doing {
	OTHER_WORK,
	MARKING,
	FINALIZING,
	QUEUEING
};

static void sight(struct fixture *fixture, int tid, enum doing doing, uint64_t since_ns,
		  uint64_t time_ns)
{
	struct frame *frames[] = { &finalizer, &frame_collector, &trigger };
	size_t skipped = doing == FINALIZING ? 0 : doing == OTHER_WORK ? 2 : 1;
	struct sample sample = {
		.time_ns = time_ns,
		.count = 1,
		.stack = { frames + skipped, ARRAY_SIZE(frames) - skipped },
		.labels = &fixture->labels,
		.process = &fixture->process,
		.tid = tid,
		.collecting = doing != OTHER_WORK,
	};

	gc_sampled_note(fixture->collections,
			&(struct gc_observation){
				.sample = &sample,
				.since_ns = since_ns,
				.interpreter = fixture->interpreter,
				.reading = fixture->reading,
				.running = sample.collecting,
				.guessed = fixture->guessed,
				.instruction = doing == FINALIZING ? time_ns / PERIOD_NS % 7 : 0,
			});
}

static void spend(struct fixture *fixture, int tid, enum doing doing, uint64_t length_ns)
{
	uint64_t since_ns = fixture->now_ns;

	fixture->now_ns += length_ns;
	for (; fixture->tick_ns < fixture->now_ns; fixture->tick_ns += PERIOD_NS)
		if (doing != QUEUEING)
			sight(fixture, tid, doing, fixture->tick_ns, fixture->tick_ns);
	if (doing == QUEUEING)
		sight(fixture, tid, doing, since_ns, fixture->now_ns);
}

static void end_collection(struct fixture *fixture, int generation, int collected)
{
	fixture->reading.generations[generation].collections++;
	fixture->reading.generations[generation].collected += collected;
}

static void assert_length(const struct fixture *fixture, uint64_t length_ns)
{
	assert_in_range(fixture->last.duration_ns, length_ns - PERIOD_NS, length_ns + PERIOD_NS);
	assert_int_equal(fixture->last.collection.margin_ns, PERIOD_NS);
}

static void each_is_timed_to_within_a_period(void **state)
{
	struct fixture *fixture = *state;
	unsigned int seed = 1;

	for (size_t round = 1; round <= 500; round++) {
		uint64_t length_ns = MS(22) + rand_r(&seed) % MS(100);
		int generation = rand_r(&seed) % GENERATIONS;

		spend(fixture, COLLECTOR, MARKING, length_ns);
		end_collection(fixture, generation, (int)round);
		spend(fixture, COLLECTOR, OTHER_WORK, PERIOD_NS + rand_r(&seed) % MS(5));
		assert_int_equal(fixture->reported, round);
		assert_length(fixture, length_ns);
		assert_int_equal(fixture->last.collection.generation, generation);
		assert_int_equal(fixture->last.collection.collected, round);
		assert_int_equal(fixture->last.collection.heap_size, -1);
	}
}

static void those_that_follow_each_other_are_kept_apart(void **state)
{
	struct fixture *fixture = *state;

	for (int round = 0; round < 100; round++) {
		spend(fixture, COLLECTOR, MARKING, MS(3));
		end_collection(fixture, 0, 1);
	}
	spend(fixture, COLLECTOR, MARKING, MS(50));
	assert_int_equal(fixture->reported, 0);
	end_collection(fixture, 2, 7);
	end_collection(fixture, 0, 1);
	spend(fixture, COLLECTOR, MARKING, MS(3));
	assert_int_equal(fixture->reported, 1);
	assert_length(fixture, MS(50));
	assert_int_equal(fixture->last.collection.generation, 2);
	assert_int_equal(fixture->last.collection.collected, 7);
}

static void time_off_the_cpu_and_in_finalizers_counts(void **state)
{
	struct fixture *fixture = *state;

	spend(fixture, COLLECTOR, QUEUEING, MS(30));
	spend(fixture, COLLECTOR, MARKING, MS(10));
	spend(fixture, BYSTANDER, FINALIZING, MS(10));
	spend(fixture, COLLECTOR, QUEUEING, MS(30));
	end_collection(fixture, 2, 0);
	spend(fixture, COLLECTOR, OTHER_WORK, MS(5));
	assert_length(fixture, MS(80));
	assert_int_equal(fixture->last.tid, COLLECTOR);
}

static void a_thread_that_moves_is_believed_only_if_it_is_no_guess(void **state)
{
	struct fixture *fixture = *state;

	for (size_t exact = 0; exact < 2; exact++) {
		fixture->guessed = !exact;
		spend(fixture, COLLECTOR, FINALIZING, MS(40));
		end_collection(fixture, 2, 0);
		spend(fixture, COLLECTOR, OTHER_WORK, MS(5));
		assert_int_equal(fixture->reported, exact);
		assert_int_equal(fixture->missed, 1);
	}
}

static void one_that_was_not_seen_to_end_has_no_figures(void **state)
{
	struct fixture *fixture = *state;

	spend(fixture, COLLECTOR, MARKING, MS(40));
	sight(fixture, BYSTANDER, OTHER_WORK, fixture->now_ns - MS(41), fixture->now_ns - MS(41));
	gc_sampled_finish(fixture->collections, &(struct process){ 0 });
	assert_int_equal(fixture->reported, 0);
	gc_sampled_finish(fixture->collections, NULL);
	assert_length(fixture, MS(40));
	assert_true(fixture->last.unfinished);
	assert_int_equal(fixture->last.collection.generation, -1);
}

static void endless_interpreters_push_out_the_first(void **state)
{
	struct fixture *fixture = *state;

	spend(fixture, COLLECTOR, MARKING, MS(40));
	for (fixture->interpreter = 1; !fixture->reported; fixture->interpreter++) {
		assert_in_range(fixture->interpreter, 1, 16);
		spend(fixture, BYSTANDER, MARKING, PERIOD_NS);
	}
	assert_int_equal(fixture->last.collection.interpreter, 0);
}

static void whoever_gets_the_gil_from_a_finalizer_is_a_bystander(void **state)
{
	struct fixture *fixture = *state;
	struct sample sample = { .process = &fixture->process, .tid = BYSTANDER };
	struct gc_observation observation = { .sample = &sample, .running = true, .guessed = true };

	assert_false(gc_sampled_is_bystander(fixture->collections, &observation));
	spend(fixture, COLLECTOR, MARKING, MS(30));
	spend(fixture, BYSTANDER, MARKING, MS(30));
	assert_true(gc_sampled_is_bystander(fixture->collections, &observation));
	sample.tid = COLLECTOR;
	assert_false(gc_sampled_is_bystander(fixture->collections, &observation));
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(each_is_timed_to_within_a_period),
		WITH_FIXTURE(those_that_follow_each_other_are_kept_apart),
		WITH_FIXTURE(time_off_the_cpu_and_in_finalizers_counts),
		WITH_FIXTURE(a_thread_that_moves_is_believed_only_if_it_is_no_guess),
		WITH_FIXTURE(whoever_gets_the_gil_from_a_finalizer_is_a_bystander),
		WITH_FIXTURE(one_that_was_not_seen_to_end_has_no_figures),
		WITH_FIXTURE(endless_interpreters_push_out_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
