#include "session/session.h"

#include <event2/event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "discover/launch.h"
#include "discover/tracker.h"
#include "kernel/cpu.h"
#include "resolve/native_thread.h"
#include "resolve/resolver.h"
#include "session/unwind_upload.h"
#include "source/latency.h"

#define DRAIN_INTERVAL_NS (250 * NS_PER_MS)
#define LISTINGS_MAX 8
#define WARNINGS_MAX 16

struct session {
	struct session_options options;
	struct session_hooks hooks;
	struct event_base *loop;

	struct launch launch;
	int cgroup_fd;
	pid_list members;
	size_t roots_alive;

	struct kernel *kernel;
	struct tracker *tracker;
	struct resolver *resolver;
	struct latency *latency;
	struct unwinder *unwinder; /* once native frames have been asked for */
	struct cpu_source *cpu;	   /* while it samples, if it counts CPU time */
	VEC(struct event *) watches;

	uint64_t losses[LOSS_COUNT]; /* those that were found in user space */
	uint64_t lost_exits;
	size_t usable, refused, warnings;
	bool opening, said_full;
	struct error refusal; /* of the last process that had a problem */
};

static void on_started(void *context, struct instance *instance)
{
	struct session *session = context;
	struct process *process = &instance->process;
	bool quiet = session->warnings >= WARNINGS_MAX ||
		     (session->opening && session->options.targets.pids.count);

	if (process->problem) {
		session->refused++;
		error_format(&session->refusal, "cannot read process %d, %s %s: %s", process->pid,
			     process->runtime, process->version, process->problem);
		if (!quiet && ++session->warnings)
			log_info("%s", session->refusal.text);
	} else {
		if (!session->usable++)
			unwinder_survey(session->unwinder, process->pid);
		if (process->traits & TRAIT_UNTESTED && session->warnings++ < WARNINGS_MAX)
			log_info(
				"process %d runs %s %s, which is newer than this pybpf and untested",
				process->pid, process->runtime, process->version);
	}
	latency_process_started(session->latency, instance);
	if (session->hooks.process_started)
		session->hooks.process_started(session->hooks.context, process);
}

static void on_ended(void *context, struct instance *instance)
{
	struct session *session = context;

	latency_process_ended(session->latency, instance);
	if (session->hooks.process_ended)
		session->hooks.process_ended(session->hooks.context, &instance->process);
	resolver_forget(session->resolver, instance);
}

static void take_sample(struct session *session, const struct raw_sample *raw)
{
	struct instance *instance = tracker_find(session->tracker, raw->pid);
	struct sample sample;

	if (!instance || instance->process.problem) {
		session->losses[instance ? LOSS_REFUSED : LOSS_NO_PROCESS] += raw->count;
		return;
	}
	session->losses[resolver_take_sample(session->resolver, instance, raw, &sample)] +=
		raw->count;
	latency_take(session->latency, instance, raw, &sample);
}

static void on_record(void *context, const void *record, size_t size)
{
	const struct raw_notice *notice = record;
	struct session *session = context;
	int pid = notice->pid;

	switch (notice->kind) {
	case RECORD_SAMPLE:
		take_sample(session, record);
		break;
	case RECORD_CODE:
		resolver_take_code(session->resolver, tracker_find(session->tracker, pid), record,
				   size);
		break;
	case RECORD_PROCESS:
		tracker_announce(session->tracker, record);
		break;
	case RECORD_LIBRARY:
		unwinder_answer(session->unwinder, record);
		break;
	case RECORD_EXIT:
		tracker_end(session->tracker, pid);
		break;
	case RECORD_INSPECT:
		tracker_request(session->tracker, pid);
		break;
	}
}

void session_drain(struct session *session)
{
	kernel_drain(session->kernel);
	tracker_work(session->tracker);
}

void session_settle(struct session *session)
{
	session_drain(session);
	latency_settle(session->latency);
}

static void on_wake(evutil_socket_t fd, short what, void *session)
{
	session_drain(session);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct session *session = context;
	struct counters counters;

	session_drain(session);
	kernel_counters(session->kernel, &counters);
	latency_tend(session->latency, &counters);
	cpu_source_tend(session->cpu, &counters);
	if (counters.lost_exits != session->lost_exits)
		tracker_sweep(session->tracker);
	session->lost_exits = counters.lost_exits;
	if (counters.table_full && !session->said_full) {
		log_info(
			"there are more than %d processes to follow, and newer ones are left out\nChoose a narrower target.",
			PROCESSES_MAX);
		session->said_full = true;
	}
}

static void on_root_exit(evutil_socket_t fd, short what, void *context)
{
	struct session *session = context;

	if (--session->roots_alive)
		return;
	session_drain(session);
	if (session->hooks.finished)
		session->hooks.finished(session->hooks.context);
}

static void watch(struct session *session, int fd, short what, event_callback_fn callback,
		  uint64_t after_ns)
{
	struct event *event = event_new(session->loop, fd, what, callback, session);
	struct timeval after = duration_to_timeval(after_ns);

	event_add(event, after_ns ? &after : NULL);
	vec_push(&session->watches, event);
}

static void watch_root(struct session *session, int pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	session->roots_alive++;
	watch(session, MAX(fd, -1), fd < 0 ? 0 : EV_READ, on_root_exit, fd < 0);
}

static void unwatch_all(struct session *session)
{
	vec_for_each(&session->watches, event) {
		int fd = event_get_callback(*event) == on_root_exit ? event_get_fd(*event) : -1;

		event_free(*event);
		if (fd >= 0)
			close(fd);
	}
	vec_release(&session->watches);
}

static bool has_members(const struct targets *targets)
{
	return targets->pids.count || targets->command;
}

/* The kernel adds the children of members, so a listing that brings no news is complete. */
static void list_members(struct session *session)
{
	const struct targets *targets = &session->options.targets;
	bool news = true;

	for (int listings = 0; news && listings < LISTINGS_MAX; listings++) {
		session->members.count = 0;
		targets_list(targets, session->cgroup_fd, &session->members);
		if (session->launch.pid)
			vec_push(&session->members, session->launch.pid);
		news = false;
		vec_for_each(&session->members, pid)
			news |= has_members(targets) && kernel_add_member(session->kernel, *pid);
	}
}

static int find_targets(struct session *session, struct error *error)
{
	const struct targets *targets = &session->options.targets;
	int denied;

	list_members(session);
	if (targets->command)
		return 0;
	denied = tracker_inspect(session->tracker, session->members.items, session->members.count);
	if (!targets->pids.count)
		return 0;
	if (session->usable) {
		if (session->refused)
			log_info("%s", session->refusal.text);
		return 0;
	}
	if (session->refused)
		return error_set(error, -ENOTSUP,
				 "%s\nThe README lists the interpreters that pybpf reads.",
				 session->refusal.text);
	if (denied)
		return error_set(
			error, denied,
			"not permitted to read that process\nRun pybpf with sudo, or grant it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.");
	return targets_complain(targets, error);
}

static void on_task_layout(void *kernel, int pid, const struct task_layout *layout)
{
	kernel_put_task_layout(kernel, pid, layout);
}

static int open_kernel(struct session *session, struct error *error)
{
	const struct targets *targets = &session->options.targets;
	struct kernel_options options = {
		.settings = {
			.scope = has_members(targets) ? SCOPE_MEMBERS : SCOPE_ALL,
			.follow_children = !targets->no_children,
			.copy_environment = session->options.service_labels,
			.announce_at_once = session->options.pause_kinds != 0,
		},
		.rate = session->options.rate,
		.receive = on_record,
		.context = session,
	};

	if (session->options.frame_addresses)
		options.settings.walk_options |= WALK_ADDRESSES;
	if (session->options.async)
		options.settings.walk_options |= WALK_TASKS;
	if (latency_wants_gc_totals(&session->options))
		options.settings.walk_options |= WALK_GC_TOTALS;
	if (targets_are_cgroup(targets)) {
		session->cgroup_fd = options.cgroup_fd = targets_open_cgroup(targets, error);
		if (session->cgroup_fd < 0)
			return session->cgroup_fd;
		options.settings.scope = SCOPE_CGROUP;
	}
	session->kernel = kernel_open(&options, error);
	if (!session->kernel)
		return -EINVAL;
	session->tracker = tracker_new(session->kernel,
				       &(struct tracker_hooks){ session, on_started, on_ended });
	session->resolver = resolver_new(&(struct resolver_options){
		.full_filenames = session->options.full_filenames,
		.async = session->options.async,
		.numbered_tasks = session->options.numbered_tasks,
		.async_hooks = { session->kernel, on_task_layout },
	});
	session->latency = latency_new(session, &session->options, &session->hooks, session->loop);
	return 0;
}

static int attach_cpu(struct session *session, struct error *error)
{
	bool by_thread = has_members(&session->options.targets) &&
			 !latency_wants_cpu_clocks(&session->options);
	struct cpu_target target = {
		.members = by_thread ? &session->members : NULL,
		.cgroup_fd = session->cgroup_fd,
		.rate = session->options.rate,
	};

	session->cpu = cpu_source_open(session->kernel, &target, error);
	return session->cpu ? 0 : -EINVAL;
}

static int choose_frames(struct session *session, const struct native_options *options,
			 struct error *error)
{
	struct natives *natives = resolver_natives(session->resolver);
	uint32_t others = kernel_settings(session->kernel)->walk_options &
			  ~native_walk_options(&natives->options);
	const struct instance *instance;

	kernel_set_walk_options(session->kernel, others | native_walk_options(options));
	natives->options = *options;
	if (!options->native || session->unwinder)
		return 0;
	session->unwinder = unwinder_open(session->kernel, natives, error);
	table_for_each(tracker_instances(session->tracker), instance)
		unwinder_survey(session->unwinder, instance->process.pid);
	return session->unwinder ? 0 : -EINVAL;
}

static int attach_all(struct session *session, struct error *error)
{
	int err = latency_wants_cpu(&session->options) ? attach_cpu(session, error) : 0;

	return err ?: latency_attach(session->latency, error);
}

static int session_start(struct session *session, struct error *error)
{
	struct targets *targets = &session->options.targets;
	int err = targets_check_pids(targets, error);

	if (!err && targets->command)
		err = launch_prepare(&session->launch, targets->command, error);
	err = err ?: open_kernel(session, error);
	err = err ?: find_targets(session, error);
	err = err ?: choose_frames(session, &session->options.native, error);
	if (!err && !session->options.paused)
		err = attach_all(session, error);
	err = err ?: kernel_listen(session->kernel, error);
	if (!err && targets->command)
		err = launch_release(&session->launch, error);
	if (err)
		return err;

	watch(session, kernel_wake_fd(session->kernel), EV_READ | EV_PERSIST, on_wake, 0);
	watch(session, -1, EV_PERSIST, on_tick,
	      session->options.drain_interval_ns ?: DRAIN_INTERVAL_NS);
	vec_for_each(&targets->pids, pid)
		watch_root(session, *pid);
	if (session->launch.pid)
		watch_root(session, session->launch.pid);
	return 0;
}

struct session *session_open(const struct session_options *options,
			     const struct session_hooks *hooks, struct event_base *loop,
			     struct error *error)
{
	struct session *session = xcalloc(1, sizeof(*session));

	session->options = *options;
	session->hooks = *hooks;
	session->loop = loop;
	session->cgroup_fd = -1;
	session->opening = true;
	if (session_start(session, error)) {
		session_close(session);
		return NULL;
	}
	session->opening = false;
	return session;
}

int session_resume(struct session *session, struct error *error)
{
	if (!session->options.paused)
		return 0;
	session->options.paused = false;
	return attach_all(session, error);
}

void session_stop(struct session *session)
{
	latency_detach(session->latency);
	cpu_source_close(session->cpu);
	session->cpu = NULL;
	if (session->tracker)
		session_drain(session);
}

/* The programs are loaded anew, so that those without native frames need have no trace of them. */
int session_set_native(struct session *session, const struct native_options *options,
		       struct error *error)
{
	struct error ignored;
	int err;

	session_stop(session);
	err = choose_frames(session, options, error) ?: attach_all(session, error);
	if (!err) {
		session->options.native = *options;
		return 0;
	}
	session_stop(session);
	if (!choose_frames(session, &session->options.native, &ignored))
		attach_all(session, &ignored);
	return err;
}

void session_tally(const struct session *session, struct tally *tally)
{
	static const struct tally_reason reasons[] = {
#define LOSS(name, key, dropped, text) { key, text, dropped, 0 },
		LOSSES(LOSS)
#undef LOSS
	};
	struct counters counters;

	_Static_assert(ARRAY_SIZE(reasons) <= TALLY_REASONS, "");
	kernel_counters(session->kernel, &counters);
	tally->taken = counters.taken;
	tally->count = ARRAY_SIZE(reasons);
	for (size_t at = 0; at < tally->count; at++) {
		tally->reasons[at] = reasons[at];
		tally->reasons[at].samples = counters.losses[at + 1] + session->losses[at + 1];
	}
	latency_tally(session->latency, tally);
}

void session_pause_totals(const struct session *session, struct pause_totals *totals)
{
	latency_totals(session->latency, totals);
}

struct session_parts session_parts(const struct session *session)
{
	return (struct session_parts){ session->kernel, session->tracker, session->resolver };
}

bool session_signal_command(struct session *session, int signal)
{
	return session->launch.pid && !kill(session->launch.pid, signal);
}

int session_close(struct session *session)
{
	bool fruitless = session->refused && !session->usable;
	int status;

	cpu_source_close(session->cpu);
	unwatch_all(session);
	tracker_free(session->tracker);
	latency_free(session->latency);
	unwinder_close(session->unwinder);
	resolver_free(session->resolver);
	kernel_close(session->kernel);
	if (session->cgroup_fd >= 0)
		close(session->cgroup_fd);
	vec_release(&session->members);

	status = launch_wait(&session->launch);
	if (!status && fruitless && session->options.targets.command)
		status = 1;
	free(session);
	return status;
}
