/* The sources of waits, GIL waits and stalls, given made-up records, a fake clock and no kernel. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "aggregate/causes.h"
#include "base/clock.h"
#include "bpf/abi/ticks.h"
#include "model/stack.h"
#include "resolve/thread_labels.h"
#include "session/outlet.h"
#include "session/sources.h"
#include "snapshot/snapshot.h"
#include "source/waits/account.h"
#include "source/waits/blocked.h"

#include <cmocka.h>

#define MS(count) ((uint64_t)(count)*NS_PER_MS)
#define PID 100
#define THRESHOLD_NS MS(20)
#define START_MS 50
#define FUTEX 0x7000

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
FRAME(wsgi_app, "wsgi_app", "/usr/lib/python3/site-packages/flask/app.py");
FRAME(communicate, "communicate", "/usr/lib/python3/subprocess.py");

/* Leaf first. */
#define STACK(...)                                                                                 \
	((struct stack){ (struct frame *[]){ __VA_ARGS__ },                                        \
			 ARRAY_SIZE(((struct frame *[]){ __VA_ARGS__ })) })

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

static struct fixture {
	struct session_options options;
	struct outlet outlet;
	struct sources sources;
	struct interpreter interpreter;
	struct instance instance;
	struct labels labels;
	uint64_t now_ns;

	/* What the kernel and a snapshot would say. */
	struct thread_wait thread;
	struct last_poll poll;
	thread_view_list views;
	int snapshot_failures;

	/* What has come out. */
	uint64_t counts[WAIT_REASONS];
	struct thread_event last;
	size_t reported;
	struct causes *causes;
} fixture;

static const struct runtime_ops no_runtime;
static const struct table no_instances;

/* These take the place of the kernel's wrapper, the tracker and the snapshot when it is linked. */

struct offcpu *offcpu_attach(struct kernel *kernel, const struct wait_settings *wanted,
			     struct error *error)
{
	return (struct offcpu *)&fixture;
}

void offcpu_detach(struct offcpu *offcpu)
{
}

int offcpu_hook_polls(struct offcpu *offcpu, struct error *error)
{
	return 0;
}

void offcpu_threads(const struct offcpu *offcpu, thread_wait_list *threads)
{
	threads->count = 0;
	vec_push(threads, fixture.thread);
}

bool offcpu_overflowed(const struct offcpu *offcpu)
{
	return false;
}

void offcpu_last_polls(const struct offcpu *offcpu, last_poll_list *polls)
{
	if (fixture.poll.tid)
		vec_push(polls, fixture.poll);
}

void offcpu_totals(const struct offcpu *offcpu, struct event_totals *totals)
{
}

struct instance *tracker_find(const struct tracker *tracker, int pid)
{
	return &fixture.instance;
}

const struct table *tracker_instances(const struct tracker *tracker)
{
	return &no_instances;
}

struct snapshot *snapshot_new(const struct snapshot_options *options, struct error *error)
{
	return (struct snapshot *)&fixture;
}

void snapshot_free(struct snapshot *snapshot)
{
}

int snapshot_take(struct snapshot *snapshot, struct error *error)
{
	return fixture.snapshot_failures-- > 0 ? error_set(error, -ENOMEM, "as the test asked") : 0;
}

const thread_view_list *snapshot_threads(const struct snapshot *snapshot)
{
	return &fixture.views;
}

void snapshot_forget(struct snapshot *snapshot, const struct process *process)
{
}

bool snapshot_look_again(struct snapshot *snapshot)
{
	return true;
}

bool snapshot_slept_on(const struct snapshot *snapshot, const struct thread_view *view)
{
	return true;
}

bool snapshot_socket(struct snapshot *snapshot, int tid, uint32_t fd, struct raw_socket *socket)
{
	return false;
}

static uint64_t fake_now(void)
{
	return fixture.now_ns;
}

static void on_sample(void *context, const struct sample *sample)
{
	fixture.counts[sample->wait] += sample->count;
}

static void forget_last(void)
{
	stack_release(&fixture.last.stack);
	stack_release(&fixture.last.holder.stack);
}

static void on_event(void *context, const struct thread_event *event)
{
	forget_last();
	fixture.last = *event;
	fixture.last.stack = stack_copy(&event->stack);
	fixture.last.holder.stack = stack_copy(&event->holder.stack);
	fixture.reported++;
	causes_add(fixture.causes, event);
}

static int fixture_open(void **state)
{
	const struct source_ops *const all[] = { &source_waits, &source_gil, &source_stalls };
	struct source_host *host = &fixture.outlet.host;

	fixture = (struct fixture){
		.options = { .rate = 1000,
			     .mode = MODE_WALL,
			     .event_kinds = ~0U,
			     .threshold_ns = THRESHOLD_NS },
		.interpreter.ops = &no_runtime,
		.instance = { .process.pid = PID,
			      .interpreter = &fixture.interpreter,
			      .program = "python" },
		.causes = causes_new(false),
	};
	outlet_init(&fixture.outlet, &fixture.options,
		    &(struct session_hooks){ .sample = on_sample, .event = on_event });
	host->now = fake_now;
	host->history = history_new(&(struct history_options){ 0 });
	host->start_ns = MS(START_MS);
	host->end_ns = UINT64_MAX;
	for (size_t at = 0; at < ARRAY_SIZE(all); at++)
		fixture.sources.open[fixture.sources.count++] =
			(struct open_source){ all[at], all[at]->open(host, NULL) };
	return 0;
}

static int fixture_close(void **state)
{
	sources_close(&fixture.sources, &fixture.outlet.host);
	history_free(fixture.outlet.host.history);
	thread_labels_release(&fixture.instance);
	vec_release(&fixture.views);
	causes_free(fixture.causes);
	forget_last();
	return 0;
}

static struct sample sample_of(int tid, uint64_t time_ns, struct stack stack)
{
	return (struct sample){ .time_ns = time_ns,
				.stack = stack,
				.labels = &fixture.labels,
				.process = &fixture.instance.process,
				.tid = tid };
}

#define REPLAY(trigger, tid, ms, stack, ...)                                                       \
	replay(trigger, sample_of(tid, MS(ms), stack), (__u64[]){ __VA_ARGS__ },                   \
	       ARRAY_SIZE(((__u64[]){ __VA_ARGS__ })))

static void replay(enum trigger trigger, struct sample sample, const __u64 *details, size_t count)
{
	static struct raw_sample raw;
	struct source_record record = { .raw = &raw,
					.instance = &fixture.instance,
					.sample = sample };

	raw.trigger = trigger;
	for (raw.length = 0; raw.length < count; raw.length++)
		raw.words[raw.length] = WORD(WORD_DETAIL, details[raw.length]);
	source_record_read_details(&record);
	sources_take(&fixture.sources, &record);
}

static void flush_at(int ms, enum flush why)
{
	fixture.now_ns = MS(ms);
	if (why == FLUSH_END)
		fixture.outlet.host.end_ns = fixture.now_ns;
	sources_before_drain(&fixture.sources, why);
	sources_after_drain(&fixture.sources, why, false);
}

/* A sample in the middle of each millisecond, of a thread that holds its GIL. */
static void runs_in(struct process *process, int tid, int from_ms, int to_ms, struct stack stack)
{
	struct measure cpu = mode_measure(MODE_CPU, MS(1));
	struct sample sample = sample_of(tid, MS(from_ms) + MS(1) / 2, stack);

	sample.process = process;
	sample.measure = &cpu;
	sample.count = sample.holds_gil = 1;
	for (; sample.time_ns < MS(to_ms); sample.time_ns += MS(1))
		fixture.outlet.host.emit_sample(&fixture.outlet.host, &sample);
}

static void runs(int tid, int from_ms, int to_ms, struct stack stack)
{
	runs_in(&fixture.instance.process, tid, from_ms, to_ms, stack);
}

/* Thread 1 sleeps, and then is in the run queue. */
static void sleeps(int from_ms, int woken_ms, int to_ms, struct stack stack)
{
	REPLAY(TRIGGER_WAIT, 1, to_ms, stack, DETAIL(DETAIL_WAIT, 0),
	       DETAIL(DETAIL_SYSCALL, SYS_clock_nanosleep),
	       DETAIL(DETAIL_BLOCKED_NS, MS(woken_ms - from_ms)),
	       DETAIL(DETAIL_QUEUED_NS, MS(to_ms - woken_ms)), DETAIL(DETAIL_RAN_NS, MS(from_ms)));
}

/* Hands over the events that are held back. */
static void time_passes(void)
{
	flush_at(1000000, FLUSH_TICK);
}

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

static void polls(int last_ms, int now_ms)
{
	REPLAY(TRIGGER_POLL, 1, now_ms, STACK(&select_, &turn, &module),
	       DETAIL(DETAIL_UNPOLLED_NS, MS(now_ms - last_ms)));
}

static void assert_last(enum event_kind kind, int from_ms, int to_ms, const char *leaf)
{
	assert_int_equal(fixture.last.kind, kind);
	assert_int_equal(fixture.last.time_ns, MS(from_ms));
	assert_int_equal(fixture.last.duration_ns, MS(to_ms - from_ms));
	assert_string_equal(fixture.last.stack.frames[0]->name, leaf);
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

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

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
		WITH_FIXTURE(the_holder_is_whoever_had_the_gil_for_most_of_the_wait),
		WITH_FIXTURE(a_holder_that_was_not_seen_is_not_made_up),
		WITH_FIXTURE(a_thread_that_runs_on_has_got_the_gil),
		WITH_FIXTURE(a_stall_is_blamed_on_what_filled_it),
		WITH_FIXTURE(a_long_stall_is_blamed_on_all_of_its_samples),
		WITH_FIXTURE(a_stall_that_goes_on_is_reported_at_the_end),
		WITH_FIXTURE(a_stall_with_no_stack_is_counted),
		WITH_FIXTURE(time_outside_the_loop_or_in_the_run_queue_is_no_stall),
		WITH_FIXTURE(a_stall_and_the_wait_behind_it_are_ranked_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
