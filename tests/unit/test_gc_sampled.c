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

struct scene {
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
	struct scene *scene = context;

	assert_int_equal(pause->stack.depth, 1);
	assert_string_equal(pause->stack.frames[0]->name, trigger.name);
	scene->last = *pause;
	scene->reported++;
}

static void on_miss(void *context, const struct process *process)
{
	((struct scene *)context)->missed++;
}

static int scene_open(void **state)
{
	struct scene *scene = xcalloc(1, sizeof(*scene));

	scene->now_ns = scene->tick_ns = NS_PER_S;
	scene->guessed = true;
	scene->collections = gc_sampled_new(
		&(struct gc_sampled_options){ THRESHOLD_NS, PERIOD_NS, scene, on_report, on_miss });
	*state = scene;
	return 0;
}

static int scene_close(void **state)
{
	gc_sampled_free(((struct scene *)*state)->collections);
	free(*state);
	return 0;
}

enum doing {
	OTHER_WORK,
	MARKING,
	FINALIZING,
	QUEUEING
};

static void sight(struct scene *scene, int tid, enum doing doing, uint64_t since_ns,
		  uint64_t time_ns)
{
	struct frame *frames[] = { &finalizer, &frame_collector, &trigger };
	size_t skipped = doing == FINALIZING ? 0 : doing == OTHER_WORK ? 2 : 1;
	struct sample sample = {
		.time_ns = time_ns,
		.count = 1,
		.stack = { frames + skipped, ARRAY_SIZE(frames) - skipped },
		.labels = &scene->labels,
		.process = &scene->process,
		.tid = tid,
		.collecting = doing != OTHER_WORK,
	};

	gc_sampled_note(scene->collections,
			&(struct gc_observation){
				.sample = &sample,
				.since_ns = since_ns,
				.interpreter = scene->interpreter,
				.reading = scene->reading,
				.running = sample.collecting,
				.guessed = scene->guessed,
				.instruction = doing == FINALIZING ? time_ns / PERIOD_NS % 7 : 0,
			});
}

static void spend(struct scene *scene, int tid, enum doing doing, uint64_t length_ns)
{
	uint64_t since_ns = scene->now_ns;

	scene->now_ns += length_ns;
	for (; scene->tick_ns < scene->now_ns; scene->tick_ns += PERIOD_NS)
		if (doing != QUEUEING)
			sight(scene, tid, doing, scene->tick_ns, scene->tick_ns);
	if (doing == QUEUEING)
		sight(scene, tid, doing, since_ns, scene->now_ns);
}

static void end_collection(struct scene *scene, int generation, int collected)
{
	scene->reading.generations[generation].collections++;
	scene->reading.generations[generation].collected += collected;
}

static void assert_length(const struct scene *scene, uint64_t length_ns)
{
	assert_in_range(scene->last.duration_ns, length_ns - PERIOD_NS, length_ns + PERIOD_NS);
	assert_int_equal(scene->last.collection.margin_ns, PERIOD_NS);
}

static void each_is_timed_to_within_a_period(void **state)
{
	struct scene *scene = *state;
	unsigned int seed = 1;

	for (size_t round = 1; round <= 500; round++) {
		uint64_t length_ns = MS(22) + rand_r(&seed) % MS(100);
		int generation = rand_r(&seed) % GENERATIONS;

		spend(scene, COLLECTOR, MARKING, length_ns);
		end_collection(scene, generation, (int)round);
		spend(scene, COLLECTOR, OTHER_WORK, PERIOD_NS + rand_r(&seed) % MS(5));
		assert_int_equal(scene->reported, round);
		assert_length(scene, length_ns);
		assert_int_equal(scene->last.collection.generation, generation);
		assert_int_equal(scene->last.collection.collected, round);
		assert_int_equal(scene->last.collection.heap_size, -1);
	}
}

static void those_that_follow_each_other_are_kept_apart(void **state)
{
	struct scene *scene = *state;

	for (int round = 0; round < 100; round++) {
		spend(scene, COLLECTOR, MARKING, MS(3));
		end_collection(scene, 0, 1);
	}
	spend(scene, COLLECTOR, MARKING, MS(50));
	assert_int_equal(scene->reported, 0);
	end_collection(scene, 2, 7);
	end_collection(scene, 0, 1);
	spend(scene, COLLECTOR, MARKING, MS(3));
	assert_int_equal(scene->reported, 1);
	assert_length(scene, MS(50));
	assert_int_equal(scene->last.collection.generation, 2);
	assert_int_equal(scene->last.collection.collected, 7);
}

static void time_off_the_cpu_and_in_finalizers_counts(void **state)
{
	struct scene *scene = *state;

	spend(scene, COLLECTOR, QUEUEING, MS(30));
	spend(scene, COLLECTOR, MARKING, MS(10));
	spend(scene, BYSTANDER, FINALIZING, MS(10));
	spend(scene, COLLECTOR, QUEUEING, MS(30));
	end_collection(scene, 2, 0);
	spend(scene, COLLECTOR, OTHER_WORK, MS(5));
	assert_length(scene, MS(80));
	assert_int_equal(scene->last.tid, COLLECTOR);
}

static void a_thread_that_moves_is_believed_only_if_it_is_no_guess(void **state)
{
	struct scene *scene = *state;

	for (size_t exact = 0; exact < 2; exact++) {
		scene->guessed = !exact;
		spend(scene, COLLECTOR, FINALIZING, MS(40));
		end_collection(scene, 2, 0);
		spend(scene, COLLECTOR, OTHER_WORK, MS(5));
		assert_int_equal(scene->reported, exact);
		assert_int_equal(scene->missed, 1);
	}
}

static void one_that_was_not_seen_to_end_has_no_figures(void **state)
{
	struct scene *scene = *state;

	spend(scene, COLLECTOR, MARKING, MS(40));
	sight(scene, BYSTANDER, OTHER_WORK, scene->now_ns - MS(41), scene->now_ns - MS(41));
	gc_sampled_finish(scene->collections, &(struct process){ 0 });
	assert_int_equal(scene->reported, 0);
	gc_sampled_finish(scene->collections, NULL);
	assert_length(scene, MS(40));
	assert_true(scene->last.unfinished);
	assert_int_equal(scene->last.collection.generation, -1);
}

static void endless_interpreters_push_out_the_first(void **state)
{
	struct scene *scene = *state;

	spend(scene, COLLECTOR, MARKING, MS(40));
	for (scene->interpreter = 1; !scene->reported; scene->interpreter++) {
		assert_in_range(scene->interpreter, 1, 16);
		spend(scene, BYSTANDER, MARKING, PERIOD_NS);
	}
	assert_int_equal(scene->last.collection.interpreter, 0);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, scene_open, scene_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(each_is_timed_to_within_a_period),
		SCENE(those_that_follow_each_other_are_kept_apart),
		SCENE(time_off_the_cpu_and_in_finalizers_counts),
		SCENE(a_thread_that_moves_is_believed_only_if_it_is_no_guess),
		SCENE(one_that_was_not_seen_to_end_has_no_figures),
		SCENE(endless_interpreters_push_out_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
