#include "snapshot.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "resolve/resolver.h"
#include "sample/census.h"
#include "snapshot_walk.h"
#include "tracker.h"

#define ROUNDS_MIN 3
#define PAUSE_US 2000
#define LOCALS_TIME_NS (5 * NS_PER_S)

/* A thread's id is its thread pointer, or lies just below it. */
#define THREAD_POINTER_SLACK 4096

/* Walks of a running thread that must fail in a row before that is believed. */
#define FAILURES_MAX 8

enum progress {
	PENDING,
	WALKED, /* but not yet known to have held still */
	SETTLED,
	DROPPED,
};

struct subject {
	struct instance *instance;
	struct raw_thread seen;
	struct runtime_thread known; /* zeroes where the runtime does not say */
	enum progress progress;
	enum loss loss;
	unsigned int failures;
	bool cut_off; /* by a cycle in the runtime's list */
	struct thread_view view;
};

struct snapshot {
	struct session *session;
	struct session_parts parts;
	struct snapshot_options options;
	struct census *census;
	struct walker *walker;

	raw_thread_list threads;
	VEC(struct subject) subjects; /* in order of tid */
	uint64_t started_ns;
	thread_view_list views;
};

struct snapshot *snapshot_new(struct session *session, const struct snapshot_options *options,
			      struct error *error)
{
	struct session_parts parts = session_parts(session);
	struct census *census = census_open(parts.kernel, error);
	struct snapshot *snapshot;

	if (!census)
		return NULL;
	snapshot = xcalloc(1, sizeof(*snapshot));
	snapshot->session = session;
	snapshot->parts = parts;
	snapshot->options = *options;
	snapshot->census = census;
	snapshot->walker = walker_new(&parts);
	return snapshot;
}

static void snapshot_clear(struct snapshot *snapshot)
{
	vec_for_each(&snapshot->subjects, subject)
		thread_view_release(&subject->view);
	vec_release(&snapshot->subjects);
	vec_for_each(&snapshot->views, view)
		thread_view_release(view);
	vec_release(&snapshot->views);
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	snapshot_clear(snapshot);
	vec_release(&snapshot->threads);
	walker_free(snapshot->walker);
	census_close(snapshot->census);
	free(snapshot);
}

const thread_view_list *snapshot_threads(const struct snapshot *snapshot)
{
	return &snapshot->views;
}

static int take_census(struct snapshot *snapshot, struct error *error)
{
	struct instance *instance;
	pid_list pids = { 0 };
	int err;

	table_for_each(tracker_instances(snapshot->parts.tracker), instance)
		vec_push(&pids, instance->process.pid);
	err = census_take(snapshot->census, &pids, &snapshot->threads, error);
	vec_release(&pids);
	return err;
}

static int by_id(const void *a, const void *b)
{
	const struct runtime_thread *one = a, *other = b;

	return (one->id > other->id) - (one->id < other->id);
}

static int is_pointed_at(const void *thread_pointer, const void *item)
{
	uint64_t pointer = *(const uint64_t *)thread_pointer;
	const struct runtime_thread *thread = item;

	return pointer < thread->id ? -1 : pointer - thread->id >= THREAD_POINTER_SLACK;
}

/* A thread with a state in several interpreters is left for the walker to sort out. */
static bool match(const runtime_thread_list *states, struct subject *subject)
{
	uint64_t pointer = subject->seen.thread_pointer;
	const struct runtime_thread *found =
		states->count ? bsearch(&pointer, states->items, states->count, sizeof(*found),
					is_pointed_at)
			      : NULL;

	if (!found)
		return false;
	subject->known = *found;
	if ((found > states->items && found[-1].id == found->id) ||
	    (found + 1 < states->items + states->count && found[1].id == found->id))
		subject->known.state = 0;
	return true;
}

/* One pass over the runtime's list, where the walker would make one for each thread. */
static void enrol_process(struct snapshot *snapshot, struct instance *instance)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	const struct native_options *frames = &resolver_natives(snapshot->parts.resolver)->options;
	runtime_thread_list states = { 0 };
	int err = -ENOTSUP;

	if (snapshot->options.locals && !ops->locals)
		log_info("process %d runs %s, so its variables cannot be shown",
			 instance->process.pid, instance->process.runtime);
	if (frames->addresses)
		instance_read_jit(instance);
	for (int tries = 0; ops->threads && err && tries < ROUNDS_MIN; tries++) {
		states.count = 0;
		err = ops->threads(instance, &states);
	}
	vec_sort(&states, by_id);
	vec_for_each(&snapshot->threads, thread) {
		struct subject subject = { .instance = instance, .seen = *thread };

		if ((int)thread->pid != instance->process.pid)
			continue;
		if (match(&states, &subject) || err || frames->native) {
			subject.cut_off = err == -ELOOP && !subject.known.id;
			vec_push(&snapshot->subjects, subject);
		}
	}
	vec_release(&states);
}

static int by_tid(const void *a, const void *b)
{
	return (int)((const struct subject *)a)->seen.tid -
	       (int)((const struct subject *)b)->seen.tid;
}

static void enrol(struct snapshot *snapshot)
{
	struct instance *instance;

	table_for_each(tracker_instances(snapshot->parts.tracker), instance)
		if (!instance->process.problem)
			enrol_process(snapshot, instance);
	vec_sort(&snapshot->subjects, by_tid);
}

/* Copies the sample that the resolver has just made. */
static void view_fill(struct snapshot *snapshot, struct subject *subject,
		      const struct sample *sample)
{
	const struct draft *draft = resolver_draft(snapshot->parts.resolver);
	const struct natives *natives = resolver_natives(snapshot->parts.resolver);
	const struct runtime_ops *ops = subject->instance->interpreter->ops;
	struct thread_view *view = &subject->view;
	size_t depth = sample->stack.depth;

	thread_view_release(view);
	view->sample = *sample;
	view->sample.labels = xcalloc(1, sizeof(struct labels));
	labels_set_all(view->sample.labels, sample->labels);
	view->sample.stack.frames = xcalloc(depth, sizeof(struct frame *));
	for (size_t at = 0; at < depth; at++)
		view->sample.stack.frames[at] = frame_copy(sample->stack.frames[at]);
	view->thread_id = draft->raw->thread_id ?: subject->known.id;
	view->holds_gil = draft->raw->flags & SAMPLE_HOLDS_GIL;
	view->state = subject->seen.state;
	view->native = natives->options.addresses;
	if (view->native)
		natives_copy_stack(natives, &sample->stack, &view->machine);
	vec_for_each(&view->machine, machine)
		if (machine->class == CLASS_JIT)
			jit_report_cover(&subject->instance->process.jit, machine->address);

	if (!snapshot->options.locals || !ops->locals)
		return;
	view->locals = xcalloc(depth, sizeof(*view->locals));
	for (size_t at = 0; at < depth; at++)
		if (draft->frames.items[at].address &&
		    clock_now() - snapshot->started_ns < LOCALS_TIME_NS)
			view->locals[at] =
				ops->locals(subject->instance, draft->frames.items[at].address);
}

static enum loss walk(struct snapshot *snapshot, struct subject *subject, struct sample *sample)
{
	enum loss loss =
		walker_walk(snapshot->walker, subject->instance, &subject->seen,
			    subject->cut_off ? STATE_NOT_LISTED : subject->known.state, sample);

	return subject->cut_off && loss == LOSS_NO_FRAMES ? LOSS_THREAD_LIST : loss;
}

static void walk_pending(struct snapshot *snapshot)
{
	struct sample sample;

	vec_for_each(&snapshot->subjects, subject) {
		if (subject->progress != PENDING)
			continue;
		subject->loss = walk(snapshot, subject, &sample);
		view_fill(snapshot, subject, &sample);
		subject->progress = WALKED;
	}
}

static enum progress judge(struct subject *subject, const struct raw_thread *now)
{
	bool still =
		!subject->seen.on_cpu && !now->on_cpu && now->switches == subject->seen.switches;

	if (subject->view.sample.stack.depth) {
		subject->failures = 0;
		return still ? SETTLED : PENDING;
	}
	if (still && now->state != 'R')
		return SETTLED;
	/* One that is preempted in the middle of a call stays there until it has run again. */
	if (subject->loss == LOSS_TORN)
		return PENDING;
	/* No sample will come of a thread that runs no Python, or whose frames are damaged. */
	return ++subject->failures < FAILURES_MAX ? PENDING : SETTLED;
}

/* Returns how many threads are still without a stack. */
static size_t confirm(struct snapshot *snapshot)
{
	size_t pending = 0;

	vec_for_each(&snapshot->subjects, subject) {
		const struct raw_thread *now = census_find(&snapshot->threads, subject->seen.tid);

		if (subject->progress != WALKED)
			continue;
		subject->progress =
			now && now->pid == subject->seen.pid ? judge(subject, now) : DROPPED;
		if (subject->progress == PENDING) {
			subject->seen = *now;
			pending++;
		}
	}
	return pending;
}

static bool same_function(const struct frame *a, const struct frame *b)
{
	return a->first_line == b->first_line && !strcmp(a->name, b->name);
}

/*
 * Locals are read after the sample, while the thread runs on. Only the frames that are still on its
 * stack afterwards keep theirs.
 */
static void doubt_locals(struct snapshot *snapshot, struct subject *subject)
{
	const struct draft *draft = resolver_draft(snapshot->parts.resolver);
	const struct stack *stack = &subject->view.sample.stack;
	uint64_t *addresses = xcalloc(stack->depth, sizeof(*addresses));
	size_t next, at = stack->depth;
	struct sample now = { 0 };

	for (size_t i = 0; i < stack->depth; i++)
		addresses[i] = draft->frames.items[i].address;
	for (int tries = 0; !now.stack.depth && tries < FAILURES_MAX; tries++)
		walk(snapshot, subject, &now);

	for (next = now.stack.depth; at; at--) {
		if (!addresses[at - 1])
			continue;
		while (next && !draft->frames.items[next - 1].address)
			next--;
		if (!next || draft->frames.items[--next].address != addresses[at - 1] ||
		    !same_function(now.stack.frames[next], stack->frames[at - 1]))
			break;
	}
	while (at--) {
		local_list_free(subject->view.locals[at]);
		subject->view.locals[at] = NULL;
	}
	free(addresses);
}

void snapshot_offer(struct snapshot *snapshot, const struct sample *sample)
{
	struct subject key = { .seen.tid = sample->tid }, *subject;

	if (!snapshot->subjects.count || sample->time_ns < snapshot->started_ns)
		return;
	subject = bsearch(&key, snapshot->subjects.items, snapshot->subjects.count, sizeof(key),
			  by_tid);
	if (!subject || subject->progress != PENDING ||
	    sample->process != &subject->instance->process)
		return;
	view_fill(snapshot, subject, sample);
	subject->loss = resolver_draft(snapshot->parts.resolver)->flaw;
	subject->view.state = 'R';
	subject->view.in_motion = true;
	subject->progress = SETTLED;
	if (subject->view.locals)
		doubt_locals(snapshot, subject);
}

void snapshot_forget(struct snapshot *snapshot, const struct process *process)
{
	size_t kept = 0;

	vec_for_each(&snapshot->subjects, subject)
		if ((int)subject->seen.pid == process->pid)
			subject->progress = DROPPED;
	vec_for_each(&snapshot->views, view) {
		if (view->sample.process == process)
			thread_view_release(view);
		else
			snapshot->views.items[kept++] = *view;
	}
	snapshot->views.count = kept;
}

static const char *problem_of(enum loss loss)
{
	static const char *const texts[LOSS_COUNT] = {
#define LOSS(name, key, dropped, text) [LOSS_##name] = (text),
		LOSSES(LOSS)
#undef LOSS
	};

	return loss == LOSS_NO_FRAMES ? NULL : texts[loss];
}

static int in_reading_order(const void *a, const void *b)
{
	const struct sample *one = &((const struct thread_view *)a)->sample;
	const struct sample *other = &((const struct thread_view *)b)->sample;
	int pid = one->process->pid;

	return pid - other->process->pid
		       ?: (one->tid == pid ? 0 : one->tid) - (other->tid == pid ? 0 : other->tid);
}

/* Threads are seen moments apart, and a GIL may change hands meanwhile: the last holder has it. */
static void settle_gil(thread_view_list *views)
{
	vec_for_each(views, view) {
		for (struct thread_view *other = view + 1;
		     view->holds_gil && other < views->items + views->count &&
		     other->sample.process == view->sample.process;
		     other++)
			if (other->holds_gil &&
			    thread_view_interpreter(other) == thread_view_interpreter(view))
				(other->sample.time_ns < view->sample.time_ns ? other : view)
					->holds_gil = false;
	}
}

static void strip_stack(struct thread_view *view)
{
	for (; view->machine.count; view->machine.count--)
		free(view->machine.items[view->machine.count - 1].frame);
	for (; view->sample.stack.depth; view->sample.stack.depth--) {
		free(view->sample.stack.frames[view->sample.stack.depth - 1]);
		if (view->locals)
			local_list_free(view->locals[view->sample.stack.depth - 1]);
	}
}

static void publish(struct snapshot *snapshot)
{
	vec_for_each(&snapshot->subjects, subject) {
		struct thread_view *view = &subject->view;

		view->problem = problem_of(subject->loss);
		if (subject->progress == PENDING && snapshot->options.wait_ns) {
			strip_stack(view);
			view->problem =
				"dropped, as the thread neither held still nor gave a sample";
		} else if (subject->progress != SETTLED ||
			   !(view->thread_id || view->problem || view->sample.stack.depth)) {
			thread_view_release(view);
			continue;
		}
		vec_push(&snapshot->views, *view);
	}
	vec_release(&snapshot->subjects);
	vec_sort(&snapshot->views, in_reading_order);
	settle_gil(&snapshot->views);
}

/* Walks again and again, until each thread has held still or been sampled, or time is up. */
static int pursue(struct snapshot *snapshot, struct error *error)
{
	uint64_t wait_ns = snapshot->options.wait_ns, deadline = 0;
	int err;

	for (int round = 1;; round++) {
		size_t pending;

		walk_pending(snapshot);
		err = take_census(snapshot, error);
		if (err)
			return err;
		pending = confirm(snapshot);
		if (pending && wait_ns && round == ROUNDS_MIN) {
			err = session_resume(snapshot->session, error);
			if (err)
				return err;
			deadline = clock_now() + wait_ns;
		}
		if (pending && wait_ns && round >= ROUNDS_MIN)
			usleep(PAUSE_US);
		/* This also brings the news of a process that has exited or exec'd. */
		if (wait_ns)
			session_drain(snapshot->session);
		if (!pending || (round >= ROUNDS_MIN && clock_now() >= deadline))
			return 0;
	}
}

int snapshot_take(struct snapshot *snapshot, struct error *error)
{
	int err;

	snapshot_clear(snapshot);
	snapshot->started_ns = clock_now();
	err = take_census(snapshot, error);
	if (err)
		return err;
	enrol(snapshot);
	err = pursue(snapshot, error);
	if (!err)
		publish(snapshot);
	return err;
}
