/*
 * The sources of waits, GIL waits and stalls, given made-up records, a fake clock and no kernel.
 * It defines functions in place of the product's, so only one file of a program may include it.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "aggregate/causes.h"
#include "base/clock.h"
#include "model/stack.h"
#include "resolve/thread_labels.h"
#include "session/outlet.h"
#include "session/sources.h"
#include "snapshot/snapshot.h"

#include <cmocka.h>

#define MS(count) ((uint64_t)(count)*NS_PER_MS)
#define PID 100
#define THRESHOLD_NS MS(20)
#define START_MS 50

#define FRAME(variable, function, file_)                                                           \
	static struct frame variable = {                                                           \
		.name = (function), .file = (file_), .path = (file_), .line = 1                    \
	}

FRAME(module, "<module>", "/app/main.py");
FRAME(handle, "handle", "/app/main.py");
FRAME(parse, "parse", "/app/main.py");
FRAME(render, "render", "/app/main.py");

/* Leaf first. */
#define STACK(...)                                                                                 \
	((struct stack){ (struct frame *[]){ __VA_ARGS__ },                                        \
			 ARRAY_SIZE(((struct frame *[]){ __VA_ARGS__ })) })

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

int offcpu_hook_unlocks(struct offcpu *offcpu, struct error *error)
{
	return 0;
}

struct thread_lister *thread_lister_open(struct kernel *kernel, struct error *error)
{
	return (struct thread_lister *)&fixture;
}

void thread_lister_close(struct thread_lister *lister)
{
}

const struct raw_thread *thread_list_find(const raw_thread_list *threads, int tid)
{
	return NULL;
}

int tracker_list_threads(const struct tracker *tracker, struct thread_lister *lister,
			 raw_thread_list *threads, struct error *error)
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

static inline struct sample sample_of(int tid, uint64_t time_ns, struct stack stack)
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

static inline void replay(enum trigger trigger, struct sample sample, const __u64 *details,
			  size_t count)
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

static inline void flush_at(int ms, enum flush why)
{
	fixture.now_ns = MS(ms);
	if (why == FLUSH_END)
		fixture.outlet.host.end_ns = fixture.now_ns;
	sources_before_drain(&fixture.sources, why);
	sources_after_drain(&fixture.sources, why, false);
}

/* A sample in the middle of each millisecond, of a thread that holds its GIL. */
static inline void runs_in(struct process *process, int tid, int from_ms, int to_ms,
			   struct stack stack)
{
	struct measure cpu = mode_measure(MODE_CPU, MS(1));
	struct sample sample = sample_of(tid, MS(from_ms) + MS(1) / 2, stack);

	sample.process = process;
	sample.measure = &cpu;
	sample.count = sample.holds_gil = 1;
	for (; sample.time_ns < MS(to_ms); sample.time_ns += MS(1))
		fixture.outlet.host.emit_sample(&fixture.outlet.host, &sample);
}

static inline void runs(int tid, int from_ms, int to_ms, struct stack stack)
{
	runs_in(&fixture.instance.process, tid, from_ms, to_ms, stack);
}

/* Thread 1 sleeps, and then is in the run queue. */
static inline void sleeps(int from_ms, int woken_ms, int to_ms, struct stack stack)
{
	REPLAY(TRIGGER_WAIT, 1, to_ms, stack, DETAIL(DETAIL_WAIT, 0),
	       DETAIL(DETAIL_SYSCALL, SYS_clock_nanosleep),
	       DETAIL(DETAIL_BLOCKED_NS, MS(woken_ms - from_ms)),
	       DETAIL(DETAIL_QUEUED_NS, MS(to_ms - woken_ms)), DETAIL(DETAIL_RAN_NS, MS(from_ms)));
}

/* Hands over the events that are held back. */
static inline void time_passes(void)
{
	flush_at(1000000, FLUSH_TICK);
}

static inline void assert_last(enum event_kind kind, int from_ms, int to_ms, const char *leaf)
{
	assert_int_equal(fixture.last.kind, kind);
	assert_int_equal(fixture.last.time_ns, MS(from_ms));
	assert_int_equal(fixture.last.duration_ns, MS(to_ms - from_ms));
	assert_string_equal(fixture.last.stack.frames[0]->name, leaf);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)
