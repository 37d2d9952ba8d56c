#include "snapshot/snapshot.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "discover/tracker.h"
#include "kernel/thread_list.h"
#include "resolve/resolver.h"
#include "snapshot/view.h"
#include "snapshot/walk.h"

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
	struct thread_lister *lister;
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
	struct thread_lister *lister = thread_lister_open(parts.kernel, error);
	struct snapshot *snapshot;

	if (!lister)
		return NULL;
	snapshot = xcalloc(1, sizeof(*snapshot));
	snapshot->session = session;
	snapshot->parts = parts;
	snapshot->options = *options;
	snapshot->lister = lister;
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
	thread_lister_close(snapshot->lister);
	free(snapshot);
}

const thread_view_list *snapshot_threads(const struct snapshot *snapshot)
{
	return &snapshot->views;
}

static int list_threads(struct snapshot *snapshot, struct error *error)
{
	struct instance *instance;
	pid_list pids = { 0 };
	int err;

	table_for_each(tracker_instances(snapshot->parts.tracker), instance)
		vec_push(&pids, instance->process.pid);
	err = thread_lister_read(snapshot->lister, &pids, &snapshot->threads, error);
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
static void subject_show(struct snapshot *snapshot, struct subject *subject,
			 const struct sample *sample)
{
	struct thread_view *view = &subject->view;

	view_fill(view, snapshot->parts.resolver, subject->instance, sample);
	view->thread_id = view->thread_id ?: subject->known.id;
	view->state = subject->seen.state;
	if (snapshot->options.locals)
		view_read_locals(view, snapshot->parts.resolver, subject->instance,
				 snapshot->started_ns + LOCALS_TIME_NS);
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
		subject_show(snapshot, subject, &sample);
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
		const struct raw_thread *now =
			thread_list_find(&snapshot->threads, subject->seen.tid);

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

/* Locals are read after the sample, while the thread runs on, so it is walked once more. */
static void doubt_locals(struct snapshot *snapshot, struct subject *subject)
{
	const struct draft *draft = resolver_draft(snapshot->parts.resolver);
	size_t depth = subject->view.sample.stack.depth;
	uint64_t *addresses = xcalloc(depth, sizeof(*addresses));
	struct sample now = { 0 };

	for (size_t at = 0; at < depth; at++)
		addresses[at] = draft->frames.items[at].address;
	for (int tries = 0; !now.stack.depth && tries < FAILURES_MAX; tries++)
		walk(snapshot, subject, &now);
	view_drop_stale_locals(&subject->view, addresses, &now.stack, draft);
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
	subject_show(snapshot, subject, sample);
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

static void publish(struct snapshot *snapshot)
{
	vec_for_each(&snapshot->subjects, subject) {
		struct thread_view *view = &subject->view;

		view->problem = problem_of(subject->loss);
		if (subject->progress == PENDING && snapshot->options.wait_ns) {
			view_strip(view);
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
	views_arrange(&snapshot->views);
}

/* Walks again and again, until each thread has held still or been sampled, or time is up. */
static int pursue(struct snapshot *snapshot, struct error *error)
{
	uint64_t wait_ns = snapshot->options.wait_ns, deadline = 0;
	int err;

	for (int round = 1;; round++) {
		size_t pending;

		walk_pending(snapshot);
		err = list_threads(snapshot, error);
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
	err = list_threads(snapshot, error);
	if (err)
		return err;
	enrol(snapshot);
	err = pursue(snapshot, error);
	if (!err)
		publish(snapshot);
	return err;
}
