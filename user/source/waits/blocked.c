#include "source/waits/blocked.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "source/waits/peer.h"

static void read_call(struct snapshot *snapshot, const struct instance *instance,
		      struct thread_view *view, struct blocking_call *call)
{
	struct raw_socket socket;
	int tid = view->sample.tid;

	if (view->state == 'R' || !call_read(instance, tid, view->state, call))
		return;
	if (S_ISSOCK(call->file_mode) && snapshot_socket(snapshot, tid, call->fd, &socket)) {
		call->flags |= socket.listens ? WAITED_FOR_CLIENT : 0;
		view->blockage.peer = call->several_files ? NULL : peer_text(&socket.peer);
	}
	view->blockage.reason = call_reason(call, &view->sample.stack);
}

static bool may_wait_for_mutex(const struct thread_view *view, const struct blocking_call *call)
{
	return view->blockage.reason == WAIT_LOCK && call->syscall == SYS_futex &&
	       !stack_awaits_signal(&view->sample.stack);
}

static int tid_of(const struct thread_view *views, size_t count, uint64_t thread_id)
{
	for (size_t at = 0; thread_id && at < count; at++)
		if (views[at].thread_id == thread_id)
			return views[at].sample.tid;
	return 0;
}

/* For the threads of one process. Returns whether it has named any holder. */
static bool find_holders(const struct instance *instance, struct thread_view *views,
			 struct blocking_call *calls, size_t count)
{
	VEC(struct futex_wait) waits = { 0 };
	const struct futex_wait *wait;
	bool found = false;

	for (size_t at = 0; instance->interpreter->ops->locks && at < count; at++)
		if (may_wait_for_mutex(&views[at], &calls[at]))
			vec_push(&waits, (struct futex_wait){ views[at].thread_id,
							      .address = calls[at].futex });
	if (!waits.count)
		return false;
	instance->interpreter->ops->locks(instance, waits.items, waits.count);
	wait = waits.items;
	for (size_t at = 0; at < count; at++) {
		if (!may_wait_for_mutex(&views[at], &calls[at]))
			continue;
		calls[at].flags |= wait->is_mutex ? WAITED_FOR_MUTEX : WAITED_FOR_NO_MUTEX;
		views[at].blockage.holder = tid_of(views, count, wait++->holder_id);
		views[at].blockage.endless = !calls[at].has_timeout;
		found |= views[at].blockage.holder;
	}
	vec_release(&waits);
	return found;
}

/* All the waits that remain went on at one instant, since each began before this look. */
static void drop_those_that_moved(struct snapshot *snapshot)
{
	bool listed = snapshot_look_again(snapshot);

	vec_for_each(snapshot_threads(snapshot), view)
		if (!listed || !snapshot_slept_on(snapshot, view))
			view->blockage.holder = 0;
}

static const struct thread_view *awaited(const thread_view_list *views,
					 const struct thread_view *view)
{
	const struct blockage *blockage = &view->blockage;

	return blockage->holder && blockage->endless ? thread_views_find(views, blockage->holder)
						     : NULL;
}

/* A chain of holders that is longer than the list has gone round a cycle. */
void deadlocks_mark(const thread_view_list *views)
{
	vec_for_each(views, view) {
		const struct thread_view *next = awaited(views, view);

		for (size_t steps = 0;
		     next && next != view && !next->blockage.deadlocked && steps < views->count;
		     steps++)
			next = awaited(views, next);
		if (next != view) {
			view->blockage.stuck = next && !view->blockage.deadlocked;
			continue;
		}
		for (struct thread_view *member = view; !member->blockage.deadlocked;
		     member = thread_views_find(views, member->blockage.holder))
			member->blockage.deadlocked = true;
	}
}

struct blocking_call *blockages_find(struct snapshot *snapshot, const struct tracker *tracker)
{
	const thread_view_list *views = snapshot_threads(snapshot);
	struct blocking_call *calls = xcalloc(views->count, sizeof(*calls));
	bool any_holder = false;

	for (size_t first = 0, end = 0; first < views->count; first = end) {
		const struct process *process = views->items[first].sample.process;
		const struct instance *instance = tracker_find(tracker, process->pid);

		for (; end < views->count && views->items[end].sample.process == process; end++)
			read_call(snapshot, instance, &views->items[end], &calls[end]);
		any_holder |=
			find_holders(instance, views->items + first, calls + first, end - first);
	}
	if (any_holder) {
		drop_those_that_moved(snapshot);
		deadlocks_mark(views);
	}
	return calls;
}
