#include "discover/tracker.h"

#include <string.h>

#include "base/log.h"
#include "discover/instance.h"
#include "discover/service.h"
#include "discover/unreadable.h"
#include "target/proc.h"

#define INSPECT_TRIES 3
#define WORK_SLICE_NS (20 * NS_PER_MS)

struct tracker {
	struct kernel *kernel;
	struct discovery *discovery;
	struct tracker_hooks hooks;
	struct table instances;
	pid_list requests;
};

static void on_layout(void *tracker, uint32_t id, const struct layout *layout)
{
	kernel_put_layout(((struct tracker *)tracker)->kernel, id, layout);
}

static void on_binary(void *tracker, const struct binary_key *key, const struct binary *binary)
{
	kernel_put_binary(((struct tracker *)tracker)->kernel, key, binary);
}

static bool is_in_use(void *tracker, const struct interpreter *interpreter)
{
	const struct instance *instance;

	table_for_each(tracker_instances(tracker), instance)
		if (instance->interpreter == interpreter)
			return true;
	return false;
}

struct tracker *tracker_new(struct kernel *kernel, const struct tracker_hooks *hooks)
{
	struct tracker *tracker = xcalloc(1, sizeof(*tracker));

	tracker->kernel = kernel;
	tracker->hooks = *hooks;
	tracker->discovery = discovery_new(&(struct discovery_hooks){
		tracker, on_layout, on_binary, is_in_use, kernel_key_source(kernel) });
	return tracker;
}

void tracker_free(struct tracker *tracker)
{
	struct instance *instance;

	if (!tracker)
		return;
	table_for_each(&tracker->instances, instance) {
		tracker->hooks.ended(tracker->hooks.context, instance);
		instance_free(instance);
	}
	table_release(&tracker->instances, NULL);
	vec_release(&tracker->requests);
	discovery_free(tracker->discovery);
	free(tracker);
}

struct instance *tracker_find(const struct tracker *tracker, int pid)
{
	return table_find(&tracker->instances, hash_number(pid), NULL, NULL);
}

const struct table *tracker_instances(const struct tracker *tracker)
{
	return &tracker->instances;
}

void tracker_end(struct tracker *tracker, int pid)
{
	struct instance *instance = tracker_find(tracker, pid);

	if (!instance)
		return;
	table_remove(&tracker->instances, hash_number(pid), instance);
	tracker->hooks.ended(tracker->hooks.context, instance);
	instance_free(instance);
}

static bool tracker_has(const struct tracker *tracker, int pid,
			const struct interpreter *interpreter, uint64_t anchor)
{
	const struct instance *known = tracker_find(tracker, pid);

	return known && known->interpreter == interpreter && known->anchor == anchor;
}

static struct instance *parent_of(const struct tracker *tracker, int pid,
				  const struct raw_process *record)
{
	struct proc_stat stat;

	if (record)
		return tracker_find(tracker, record->parent);
	return proc_stat_read(pid, &stat) ? NULL : tracker_find(tracker, stat.parent);
}

/* `record` is NULL for a process that was found in /proc. */
static void tracker_add(struct tracker *tracker, struct instance *instance,
			const struct raw_process *record)
{
	if (kernel_settings(tracker->kernel)->copy_environment)
		instance_label_service(instance, record,
				       parent_of(tracker, instance->process.pid, record));
	tracker_end(tracker, instance->process.pid);
	table_insert(&tracker->instances, hash_number(instance->process.pid), instance);
	tracker->hooks.started(tracker->hooks.context, instance);
}

void tracker_announce(struct tracker *tracker, const struct raw_process *record)
{
	const struct interpreter *interpreter =
		discovery_interpreter(tracker->discovery, record->layout);

	/* The kernel has known it by a build that we have since forgotten. */
	if (!interpreter)
		tracker_request(tracker, record->pid);
	else if (!tracker_has(tracker, record->pid, interpreter, record->anchor))
		tracker_add(tracker,
			    instance_from_record(record, tracker_find(tracker, record->parent),
						 interpreter),
			    record);
}

/* Tells the kernel of a finding. From then on it is the kernel that tells us when that ends. */
static int tracker_adopt(struct tracker *tracker, struct instance *instance,
			 const struct finding *finding)
{
	int pid = instance->process.pid;
	struct process_state state = {
		.layout = instance->process.problem ? LAYOUT_REFUSED : finding->layout,
		.anchor = finding->anchor,
		.expected_stack = finding->stack,
		.unsure = finding->unsure && !instance->process.problem,
	};
	int err = kernel_put_process(tracker->kernel, pid, &state) ? 0 : -ENOSPC;

	if (!err && !finding_holds(finding, pid)) {
		kernel_drop_process(tracker->kernel, pid);
		err = -EAGAIN;
	}
	if (err)
		instance_free(instance);
	else
		tracker_add(tracker, instance, NULL);
	return err;
}

/* It is followed like a Python that is refused, so that it is counted and reported once. */
static void tracker_adopt_unreadable(struct tracker *tracker, int pid, struct finding *finding,
				     int err)
{
	if (!tracker_find(tracker, pid) && process_looks_like_python(pid))
		tracker_adopt(tracker, unreadable_instance(pid, finding, err), finding);
}

static int tracker_inspect_one(struct tracker *tracker, int pid)
{
	struct process_state state;
	struct finding finding = { 0 };
	int err = discovery_inspect(tracker->discovery, pid, &finding);

	if (err && err != -ENOENT && err != -ESRCH && err != -EAGAIN)
		tracker_adopt_unreadable(tracker, pid, &finding, err);
	if (err)
		return err;
	if (tracker_has(tracker, pid, finding.interpreter, finding.anchor) &&
	    kernel_get_process(tracker->kernel, pid, &state) && state.layout != LAYOUT_NONE)
		return 0;
	return tracker_adopt(tracker, instance_from_finding(pid, &finding), &finding);
}

int tracker_inspect(struct tracker *tracker, const int *pids, size_t count)
{
	int denied = 0;

	discovery_begin_round(tracker->discovery);
	for (size_t at = 0; at < count; at++) {
		int err = -EAGAIN;

		for (int tries = 0; err == -EAGAIN && tries < INSPECT_TRIES; tries++)
			err = tracker_inspect_one(tracker, pids[at]);
		if (err && err != -ENOENT && err != -ESRCH)
			log_debug("cannot inspect process %d: %s", pids[at], strerror(-err));
		if (err == -EACCES || err == -EPERM || err == -ESTALE)
			denied = err;
	}
	return denied;
}

void tracker_request(struct tracker *tracker, int pid)
{
	if (tracker->requests.count < PROCESSES_MAX)
		vec_push(&tracker->requests, pid);
}

/* Newest first: those are the likeliest to be alive. */
void tracker_work(struct tracker *tracker)
{
	uint64_t deadline = tracker->requests.count ? clock_now() + WORK_SLICE_NS : 0;

	while (tracker->requests.count && clock_now() < deadline) {
		int pid = tracker->requests.items[--tracker->requests.count];

		tracker_inspect(tracker, &pid, 1);
	}
}

void tracker_sweep(struct tracker *tracker)
{
	const struct instance *instance;
	struct process_state state;
	pid_list gone = { 0 };

	table_for_each(&tracker->instances, instance)
		if (!kernel_get_process(tracker->kernel, instance->process.pid, &state) ||
		    state.layout == LAYOUT_NONE)
			vec_push(&gone, instance->process.pid);
	vec_for_each(&gone, pid)
		tracker_end(tracker, *pid);
	vec_release(&gone);
}

int tracker_list_threads(const struct tracker *tracker, struct thread_lister *lister,
			 raw_thread_list *threads, struct error *error)
{
	const struct instance *instance;
	pid_list pids = { 0 };
	int err;

	table_for_each(tracker_instances(tracker), instance)
		vec_push(&pids, instance->process.pid);
	err = thread_lister_read(lister, &pids, threads, error);
	vec_release(&pids);
	return err;
}
