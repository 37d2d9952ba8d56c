/* From system calls and samples to reasons, holders, stalls and a ranking. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "aggregate/causes.h"
#include "base/clock.h"
#include "model/stack.h"
#include "source/pauses.h"
#include "source/reason.h"

#include <cmocka.h>

#define MS(count) ((count)*NS_PER_MS)
#define PID 100
#define THRESHOLD_NS MS(20)

#define FRAME(variable, function, file_)                                                           \
	static struct frame variable = {                                                           \
		.name = (function), .file = (file_), .path = (file_), .line = 1                    \
	}

FRAME(module, "<module>", "/app/main.py");
FRAME(handle, "handle", "/app/main.py");
FRAME(parse, "parse", "/app/main.py");
FRAME(render, "render", "/app/main.py");
FRAME(turn, "_run_once", "/usr/lib/python3/asyncio/base_events.py");
FRAME(select_, "select", "/usr/lib/python3/selectors.py");
FRAME(queue_get, "get", "/usr/lib/python3/queue.py");
FRAME(condition_wait, "wait", "/usr/lib/python3/threading.py");
FRAME(communicate, "communicate", "/usr/lib/python3/subprocess.py");

/* Leaf first. */
#define STACK(...)                                                                                 \
	((struct stack){ (struct frame *[]){ __VA_ARGS__ },                                        \
			 ARRAY_SIZE(((struct frame *[]){ __VA_ARGS__ })) })

static void each_call_has_its_reason(void **state)
{
	static const struct {
		struct blockage blockage;
		enum wait_reason reason;
	} cases[] = {
		{ { SYS_futex, WAITED_FOR_GIL, 0 }, WAIT_GIL },
		{ { SYS_futex, 0, 0 }, WAIT_LOCK },
		{ { SYS_futex, WAITED_STOPPED, 0 }, WAIT_OTHER },
		{ { SYS_clock_nanosleep, 0, 0 }, WAIT_SLEEP },
		{ { SYS_pselect6, WAITED_FOR_NO_FILE, 0 }, WAIT_SLEEP },
		{ { SYS_pselect6, 0, 0 }, WAIT_NETWORK },
		{ { SYS_read, 0, S_IFSOCK }, WAIT_NETWORK },
		{ { SYS_read, 0, S_IFREG }, WAIT_DISK },
		{ { SYS_read, 0, S_IFIFO }, WAIT_OTHER },
		{ { SYS_fsync, WAITED_UNINTERRUPTIBLY, 0 }, WAIT_DISK },
		{ { SYS_mmap, WAITED_UNINTERRUPTIBLY, 0 }, WAIT_OTHER },
		{ { SYS_wait4, 0, 0 }, WAIT_CHILD },
		{ { -1, WAITED_UNINTERRUPTIBLY, 0 }, WAIT_PAGE_FAULT },
	};

	for (size_t at = 0; at < ARRAY_SIZE(cases); at++)
		assert_int_equal(blockage_reason(&cases[at].blockage, &STACK(&handle, &module)),
				 cases[at].reason);
	assert_int_equal(blockage_reason(&(struct blockage){ SYS_read, 0, S_IFIFO },
					 &STACK(&communicate, &handle)),
			 WAIT_CHILD);
}

static void only_waiting_for_work_is_idle(void **state)
{
	const struct blockage lock = { SYS_futex, 0, 0 }, gil = { SYS_futex, WAITED_FOR_GIL, 0 };

	assert_true(blockage_is_idle(&lock, &STACK(&condition_wait, &queue_get, &module)));
	assert_false(blockage_is_idle(&gil, &STACK(&condition_wait, &queue_get, &module)));
	assert_false(blockage_is_idle(&lock, &STACK(&condition_wait, &handle, &module)));
	assert_true(blockage_is_idle(&lock, &STACK(&condition_wait, &condition_wait, &module)));
	assert_false(blockage_is_idle(
		&lock, &STACK(&condition_wait, &condition_wait, &parse, &handle, &module)));
}

struct scene {
	struct pauses *pauses;
	struct process process;
	struct labels labels;
	struct pause last;
	size_t reported;
};

static void on_pause(void *context, const struct pause *pause)
{
	struct scene *scene = context;

	stack_release(&scene->last.stack);
	stack_release(&scene->last.holder.stack);
	scene->last = *pause;
	scene->last.stack = stack_copy(&pause->stack);
	scene->last.holder.stack = stack_copy(&pause->holder.stack);
	scene->reported++;
}

static int scene_open(void **state)
{
	struct scene *scene = xcalloc(1, sizeof(*scene));

	scene->process.pid = PID;
	scene->pauses = pauses_new(&(struct pauses_options){ THRESHOLD_NS, true, on_pause, scene });
	*state = scene;
	return 0;
}

static int scene_close(void **state)
{
	struct scene *scene = *state;

	on_pause(scene, &(struct pause){ 0 });
	stack_release(&scene->last.stack);
	stack_release(&scene->last.holder.stack);
	pauses_free(scene->pauses);
	free(scene);
	return 0;
}

/* A sample in the middle of each millisecond, of a thread that holds its GIL. */
static void runs(struct scene *scene, int pid, int tid, int from_ms, int to_ms, struct stack stack)
{
	for (uint64_t at = MS(from_ms) + MS(1) / 2; at < MS(to_ms); at += MS(1))
		pauses_note(scene->pauses, &(struct glimpse){ pid, tid, at, at, MS(1),
							      .holds_gil = true, .stack = stack });
}

static void waits(struct scene *scene, int tid, int from_ms, int to_ms, enum wait_reason reason,
		  struct stack stack)
{
	pauses_note(scene->pauses,
		    &(struct glimpse){ PID, tid, MS(from_ms), MS(to_ms), MS(to_ms - from_ms),
				       reason, .stack = stack });
}

static struct pause pause_of(struct scene *scene, enum event_kind kind, int from_ms, int to_ms,
			     struct stack stack)
{
	return (struct pause){ kind,	MS(from_ms),	MS(to_ms - from_ms),
			       stack,	&scene->labels, &scene->process,
			       .tid = 1 };
}

static void the_holder_is_whoever_had_the_gil_for_most_of_the_wait(void **state)
{
	struct scene *scene = *state;
	struct pause wait = pause_of(scene, EVENT_GIL, 100, 120, STACK(&handle, &module));

	runs(scene, PID, 2, 0, 110, STACK(&parse, &module));
	runs(scene, PID + 1, 4, 100, 150, STACK(&parse, &module));
	runs(scene, PID, 3, 110, 150, STACK(&render, &module));
	pauses_open_gil(scene->pauses, &wait, 0);
	pauses_close_gil(scene->pauses, 1, MS(99), MS(150));
	assert_int_equal(scene->reported, 0);

	pauses_close_gil(scene->pauses, 1, MS(100), MS(150));
	assert_int_equal(scene->reported, 1);
	assert_int_equal(scene->last.duration_ns, MS(50));
	assert_int_equal(scene->last.holder.tid, 3);
	assert_string_equal(scene->last.holder.stack.frames[0]->name, "render");
}

static void a_holder_that_was_not_seen_is_not_made_up(void **state)
{
	struct scene *scene = *state;
	struct pause wait = pause_of(scene, EVENT_GIL, 100, 120, STACK(&handle, &module));

	runs(scene, PID, 2, 0, 100, STACK(&parse, &module));
	pauses_open_gil(scene->pauses, &wait, 0);
	pauses_forget(scene->pauses, &scene->process);
	assert_int_equal(scene->reported, 1);
	assert_int_equal(scene->last.holder.tid, 0);
	assert_int_equal(scene->last.holder.stack.depth, 0);
}

static void a_stall_is_blamed_on_what_filled_it(void **state)
{
	struct scene *scene = *state;
	struct pause gap = pause_of(scene, EVENT_STALL, 100, 180, STACK(&select_, &turn, &module));

	runs(scene, PID, 1, 100, 110, STACK(&parse, &handle, &turn, &module));
	waits(scene, 1, 110, 180, WAIT_SLEEP, STACK(&render, &handle, &turn, &module));
	pauses_judge_gap(scene->pauses, &gap);
	assert_int_equal(scene->last.duration_ns, MS(80));
	assert_int_equal(scene->last.reason, WAIT_SLEEP);
	assert_string_equal(scene->last.stack.frames[0]->name, "render");
}

static void time_outside_the_loop_or_in_the_run_queue_is_no_stall(void **state)
{
	struct scene *scene = *state;
	struct pause gap = pause_of(scene, EVENT_STALL, 100, 200, STACK(&select_, &turn, &module));

	runs(scene, PID, 1, 100, 105, STACK(&handle, &turn, &module));
	runs(scene, PID, 1, 105, 200, STACK(&parse, &module));
	pauses_judge_gap(scene->pauses, &gap);

	gap.time_ns = MS(300);
	runs(scene, PID, 1, 300, 302, STACK(&handle, &turn, &module));
	waits(scene, 1, 302, 400, WAIT_RUN_QUEUE, STACK(&handle, &turn, &module));
	pauses_judge_gap(scene->pauses, &gap);
	assert_int_equal(scene->reported, 0);
}

static bool is_root_end(const struct stack *part, const struct stack *whole)
{
	for (size_t level = 1; level <= part->depth; level++)
		if (level > whole->depth || strcmp(part->frames[part->depth - level]->name,
						   whole->frames[whole->depth - level]->name) != 0)
			return false;
	return true;
}

static void a_consensus_is_the_root_end_of_most_of_the_stacks(void **state)
{
	struct frame *choices[] = { &handle, &handle, &handle, &parse, &render }, *frames[9][6];
	struct stack stacks[ARRAY_SIZE(frames)];
	unsigned int seed = 1;

	for (int round = 0; round < 300; round++) {
		struct recent *recent = recent_new();
		glimpse_list glimpses;
		struct stack found;
		size_t under = 0;

		for (size_t at = 0; at < ARRAY_SIZE(frames); at++) {
			stacks[at] = (struct stack){ frames[at], 1 + rand_r(&seed) % 6 };
			for (size_t level = 0; level < stacks[at].depth; level++)
				frames[at][level] = choices[rand_r(&seed) % ARRAY_SIZE(choices)];
			frames[at][stacks[at].depth - 1] = &module;
			recent_add(recent,
				   &(struct glimpse){ PID, 1, at, at, 1, .stack = stacks[at] });
		}
		glimpses = recent_select(recent, &(struct recent_query){ PID, 1, 0, MS(1) });
		found = glimpses_consensus(&glimpses);
		for (size_t at = 0; at < ARRAY_SIZE(frames); at++)
			under += is_root_end(&found, &stacks[at]);
		assert_true(found.depth);
		assert_true(2 * under >= ARRAY_SIZE(frames));
		stack_release(&found);
		glimpses_release(&glimpses);
		recent_free(recent);
	}
}

static void a_stall_and_the_wait_behind_it_are_ranked_once(void **state)
{
	struct scene *scene = *state;
	struct pause sleep = pause_of(scene, EVENT_WAIT, 100, 180, STACK(&render, &turn, &module));
	struct pause gap = pause_of(scene, EVENT_STALL, 99, 181, STACK(&select_, &turn, &module));
	struct causes *causes = causes_new(false);
	cause_list ranked;

	sleep.reason = WAIT_SLEEP;
	waits(scene, 1, 100, 180, WAIT_SLEEP, sleep.stack);
	pauses_report(scene->pauses, &sleep);
	causes_add(causes, &scene->last);
	pauses_judge_gap(scene->pauses, &gap);
	causes_add(causes, &scene->last);

	ranked = causes_rank(causes);
	assert_int_equal(ranked.count, 1);
	assert_int_equal(ranked.items[0]->lost_ns, gap.duration_ns);
	assert_int_equal(ranked.items[0]->count, 1);
	assert_int_equal(ranked.items[0]->stalls, 1);
	vec_release(&ranked);
	causes_free(causes);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, scene_open, scene_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_has_its_reason),
		cmocka_unit_test(only_waiting_for_work_is_idle),
		SCENE(the_holder_is_whoever_had_the_gil_for_most_of_the_wait),
		SCENE(a_holder_that_was_not_seen_is_not_made_up),
		SCENE(a_stall_is_blamed_on_what_filled_it),
		SCENE(time_outside_the_loop_or_in_the_run_queue_is_no_stall),
		cmocka_unit_test(a_consensus_is_the_root_end_of_most_of_the_stacks),
		SCENE(a_stall_and_the_wait_behind_it_are_ranked_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
