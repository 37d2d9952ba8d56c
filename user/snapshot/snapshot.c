#include "snapshot/snapshot.h"

#include "base/clock.h"
#include "base/log.h"
#include "discover/tracker.h"
#include "kernel/thread_list.h"
#include "resolve/resolver.h"
#include "snapshot/view.h"
#include "snapshot/walk.h"

#define LOCALS_TIME_NS (5 * NS_PER_S)

/* A thread's id is its thread pointer, or lies just below it. */
#define THREAD_POINTER_SLACK 4096

/* Walks of a running thread that must fail in a row before that is believed. */
#define FAILURES_MAX 8

enum progress {
	PENDING,
	WALKED, /* but not yet known to have held still */
	DONE,
	DROPPED,
};

struct entry {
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
	struct snapshot_options options;
	struct thread_lister *lister;
	struct walker *walker;

	raw_thread_list threads;
	VEC(struct entry) entries; /* in order of tid */
	uint64_t started_ns;
	thread_view_list views;
};

struct snapshot *snapshot_new(const struct snapshot_options *options, struct error *error)
{
	struct thread_lister *lister = thread_lister_open(options->kernel, error);
	struct snapshot *snapshot;

	if (!lister)
		return NULL;
	snapshot = xcalloc(1, sizeof(*snapshot));
	snapshot->options = *options;
	snapshot->lister = lister;
	snapshot->walker = walker_new(options->kernel, options->resolver);
	return snapshot;
}

static void snapshot_clear(struct snapshot *snapshot)
{
	vec_for_each(&snapshot->entries, entry)
		thread_view_release(&entry->view);
	vec_release(&snapshot->entries);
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
	return tracker_list_threads(snapshot->options.tracker, snapshot->lister, &snapshot->threads,
				    error);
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
static bool match(const runtime_thread_list *states, struct entry *entry)
{
	uint64_t pointer = entry->seen.thread_pointer;
	const struct runtime_thread *found =
		states->count ? bsearch(&pointer, states->items, states->count, sizeof(*found),
					is_pointed_at)
			      : NULL;

	if (!found)
		return false;
	entry->known = *found;
	if ((found > states->items && found[-1].id == found->id) ||
	    (found + 1 < states->items + states->count && found[1].id == found->id))
		entry->known.state = 0;
	return true;
}

/* One pass over the runtime's list, where the walker would make one for each thread. */
static void add_process(struct snapshot *snapshot, struct instance *instance)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	const struct native_options *frames =
		&resolver_natives(snapshot->options.resolver)->options;
	runtime_thread_list states = { 0 };
	int err = -ENOTSUP;

	if (snapshot->options.locals && !ops->locals)
		log_info("process %d runs %s, so its variables cannot be shown",
			 instance->process.pid, instance->process.runtime);
	if (frames->addresses)
		instance_read_jit(instance);
	for (int tries = 0; ops->threads && err && tries < SNAPSHOT_ROUNDS; tries++) {
		states.count = 0;
		err = ops->threads(instance, &states);
	}
	vec_sort(&states, by_id);
	vec_for_each(&snapshot->threads, thread) {
		struct entry entry = { .instance = instance, .seen = *thread };

		if ((int)thread->pid != instance->process.pid)
			continue;
		if (match(&states, &entry) || err || frames->native) {
			entry.cut_off = err == -ELOOP && !entry.known.id;
			vec_push(&snapshot->entries, entry);
		}
	}
	vec_release(&states);
}

static int by_tid(const void *a, const void *b)
{
	return (int)((const struct entry *)a)->seen.tid - (int)((const struct entry *)b)->seen.tid;
}

static void add_processes(struct snapshot *snapshot)
{
	struct instance *instance;

	table_for_each(tracker_instances(snapshot->options.tracker), instance)
		if (!instance->process.problem)
			add_process(snapshot, instance);
	vec_sort(&snapshot->entries, by_tid);
}

/* Copies the sample that the resolver has just made. */
static void fill_view(struct snapshot *snapshot, struct entry *entry, const struct sample *sample)
{
	struct thread_view *view = &entry->view;

	view_fill(view, snapshot->options.resolver, entry->instance, sample);
	view->thread_id = view->thread_id ?: entry->known.id;
	view->state = entry->seen.state;
	view->switches = entry->seen.switches;
	if (snapshot->options.locals)
		view_read_locals(view, snapshot->options.resolver, entry->instance,
				 snapshot->started_ns + LOCALS_TIME_NS);
}

static enum loss walk(struct snapshot *snapshot, struct entry *entry, struct sample *sample)
{
	enum loss loss =
		walker_walk(snapshot->walker, entry->instance, &entry->seen,
			    entry->cut_off ? STATE_NOT_LISTED : entry->known.state, sample);

	if (snapshot->options.inspect && !loss)
		snapshot->options.inspect(snapshot->options.context, entry->instance,
					  resolver_draft(snapshot->options.resolver)->raw, sample);
	return entry->cut_off && loss == LOSS_NO_FRAMES ? LOSS_THREAD_LIST : loss;
}

static void walk_pending(struct snapshot *snapshot)
{
	struct sample sample;

	vec_for_each(&snapshot->entries, entry) {
		if (entry->progress != PENDING)
			continue;
		entry->loss = walk(snapshot, entry, &sample);
		fill_view(snapshot, entry, &sample);
		entry->progress = WALKED;
	}
}

static enum progress judge(struct entry *entry, const struct raw_thread *now)
{
	bool still = !entry->seen.on_cpu && !now->on_cpu && now->switches == entry->seen.switches;

	if (entry->view.sample.stack.depth) {
		entry->failures = 0;
		return still ? DONE : PENDING;
	}
	if (still && now->state != 'R')
		return DONE;
	/* One that is preempted in the middle of a call stays there until it has run again. */
	if (entry->loss == LOSS_TORN)
		return PENDING;
	/* No sample will come of a thread that runs no Python, or whose frames are damaged. */
	return ++entry->failures < FAILURES_MAX ? PENDING : DONE;
}

/* Returns how many threads are still without a stack. */
static size_t confirm(struct snapshot *snapshot)
{
	size_t pending = 0;

	vec_for_each(&snapshot->entries, entry) {
		const struct raw_thread *now =
			thread_list_find(&snapshot->threads, entry->seen.tid);

		if (entry->progress != WALKED)
			continue;
		entry->progress = now && now->pid == entry->seen.pid ? judge(entry, now) : DROPPED;
		if (entry->progress == PENDING) {
			entry->seen = *now;
			pending++;
		}
	}
	return pending;
}

/* Locals are read after the sample, while the thread runs on, so it is walked once more. */
static void check_locals(struct snapshot *snapshot, struct entry *entry)
{
	const struct draft *draft = resolver_draft(snapshot->options.resolver);
	size_t depth = entry->view.sample.stack.depth;
	uint64_t *addresses = xcalloc(depth, sizeof(*addresses));
	struct sample now = { 0 };

	for (size_t at = 0; at < depth; at++)
		addresses[at] = draft->frames.items[at].address;
	for (int tries = 0; !now.stack.depth && tries < FAILURES_MAX; tries++)
		walk(snapshot, entry, &now);
	view_drop_stale_locals(&entry->view, addresses, &now.stack, draft);
	free(addresses);
}

void snapshot_offer(struct snapshot *snapshot, const struct sample *sample)
{
	struct entry key = { .seen.tid = sample->tid }, *entry;

	if (!snapshot->entries.count || sample->time_ns < snapshot->started_ns)
		return;
	entry = bsearch(&key, snapshot->entries.items, snapshot->entries.count, sizeof(key),
			by_tid);
	if (!entry || entry->progress != PENDING || sample->process != &entry->instance->process)
		return;
	fill_view(snapshot, entry, sample);
	entry->loss = resolver_draft(snapshot->options.resolver)->flaw;
	entry->view.state = 'R';
	entry->view.in_motion = true;
	entry->progress = DONE;
	if (entry->view.locals)
		check_locals(snapshot, entry);
}

void snapshot_forget(struct snapshot *snapshot, const struct process *process)
{
	size_t kept = 0;

	vec_for_each(&snapshot->entries, entry)
		if ((int)entry->seen.pid == process->pid)
			entry->progress = DROPPED;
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
#define LOSS(name, key, dropped, text, advice) [LOSS_##name] = (text),
		LOSSES(LOSS)
#undef LOSS
	};

	return loss == LOSS_NO_FRAMES ? NULL : texts[loss];
}

void snapshot_finish(struct snapshot *snapshot, bool name_missing)
{
	vec_for_each(&snapshot->entries, entry) {
		struct thread_view *view = &entry->view;

		view->problem = problem_of(entry->loss);
		if (entry->progress == PENDING && name_missing) {
			view_strip(view);
			view->problem =
				"dropped, as the thread neither held still nor gave a sample";
		} else if (entry->progress != DONE ||
			   !(view->thread_id || view->problem || view->sample.stack.depth)) {
			thread_view_release(view);
			continue;
		}
		vec_push(&snapshot->views, *view);
	}
	vec_release(&snapshot->entries);
	views_arrange(&snapshot->views);
}

int snapshot_begin(struct snapshot *snapshot, struct error *error)
{
	int err;

	snapshot_clear(snapshot);
	snapshot->started_ns = clock_now();
	err = list_threads(snapshot, error);
	if (!err)
		add_processes(snapshot);
	return err;
}

int snapshot_round(struct snapshot *snapshot, struct error *error)
{
	walk_pending(snapshot);
	return list_threads(snapshot, error) ?: (int)confirm(snapshot);
}

int snapshot_take(struct snapshot *snapshot, struct error *error)
{
	int pending = snapshot_begin(snapshot, error) ?: 1;

	for (int round = 0; pending > 0 && round < SNAPSHOT_ROUNDS; round++)
		pending = snapshot_round(snapshot, error);
	if (pending < 0)
		return pending;
	snapshot_finish(snapshot, false);
	return 0;
}

bool snapshot_look_again(struct snapshot *snapshot)
{
	struct error ignored;

	return !list_threads(snapshot, &ignored);
}

bool snapshot_slept_on(const struct snapshot *snapshot, const struct thread_view *view)
{
	const struct raw_thread *now = thread_list_find(&snapshot->threads, view->sample.tid);

	return now && now->state != 'R' && !now->on_cpu && now->switches == view->switches;
}

bool snapshot_socket(struct snapshot *snapshot, int tid, uint32_t fd, struct raw_socket *socket)
{
	return thread_lister_socket(snapshot->lister, tid, fd, socket);
}
