#include "session/session.h"

#include <event2/event.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "discover/launch.h"
#include "kernel/slots.h"
#include "resolve/native_thread.h"
#include "session/census.h"
#include "session/members.h"
#include "session/outlet.h"
#include "session/roots.h"
#include "session/sources.h"
#include "session/unwind_upload.h"

#define DRAIN_INTERVAL_NS (250 * NS_PER_MS)
#define LEASE_RATE_MIN 50 /* below it, proofs in user space cost more than they save */

/* A thread that has been woken and is not yet running cannot be accounted for, but soon can be. */
#define END_TRIES 4
#define END_PAUSE_US 3000

/* The session's own history has room for this long of one busy thread, and for so many at least. */
#define HISTORY_SECONDS 1000
#define HISTORY_SAMPLES_MIN (1 << 15)

struct session {
	struct session_options options;
	struct outlet outlet;
	struct sources sources;

	struct launch launch;
	pid_list members;
	struct roots *roots;
	struct event *wake, *tick;

	struct kernel *kernel;
	struct tracker *tracker;
	struct resolver *resolver;
	struct unwinder *unwinder; /* once native frames have been asked for */

	uint64_t losses[LOSS_COUNT]; /* those that were found in user space */
	int64_t samples_resolved;    /* as the kernel counted them; the sources count afresh */
	struct event_totals totals;  /* of the sources that have been closed */
	uint64_t lost_exits;
	struct census census;
	bool opening, said_full;
};

static void on_started(void *context, struct instance *instance)
{
	struct session *session = context;
	struct process *process = &instance->process;
	bool quiet = session->opening && session->options.targets.pids.count;

	process->known_ns = clock_now();
	census_add(&session->census, &session->options, instance, quiet);
	if (!process->problem) {
		if (session->census.usable == 1)
			unwinder_survey(session->unwinder, process->pid);
		sources_process_started(&session->sources, instance);
	}
	if (session->outlet.hooks.process_started)
		session->outlet.hooks.process_started(session->outlet.hooks.context, process);
}

static void on_ended(void *context, struct instance *instance)
{
	struct session *session = context;

	if (!instance->process.problem)
		sources_process_ended(&session->sources, instance);
	if (session->outlet.hooks.process_ended)
		session->outlet.hooks.process_ended(session->outlet.hooks.context,
						    &instance->process);
	resolver_forget(session->resolver, instance);
}

static void take_sample(struct session *session, const struct raw_sample *raw)
{
	struct source_record record = { .raw = raw,
					.instance = tracker_find(session->tracker, raw->pid) };
	const struct source_host *host = &session->outlet.host;
	enum loss loss;

	if (!record.instance || record.instance->process.problem) {
		session->losses[record.instance ? LOSS_REFUSED : LOSS_NO_PROCESS] += raw->count;
		return;
	}
	loss = resolver_take_sample(session->resolver, record.instance, raw, &record.sample);
	if (loss == LOSS_CODE_FREED) {
		session->losses[loss] += raw->count;
		return;
	}
	source_record_read_details(&record);
	sources_take(&session->sources, &record);

	/* One source samples while the others are being loaded, or closed. */
	if (raw->time_ns < host->start_ns || raw->time_ns > host->end_ns) {
		session->samples_resolved += raw->count;
		return;
	}

	/* A source may have given the sample a stack, or taken that away. */
	if (!record.sample.stack.depth) {
		session->losses[LOSS_NO_FRAMES] += raw->count;
		return;
	}
	session->losses[loss == LOSS_NO_FRAMES ? LOSS_NONE : loss] += raw->count;
	session->samples_resolved += raw->count;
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

static void drain_for_source(struct source_host *host)
{
	session_drain((struct session *)((char *)host - offsetof(struct session, outlet.host)));
}

static bool flush(struct session *session, enum flush why, bool may_retry)
{
	sources_before_drain(&session->sources, why);
	session_drain(session);
	return sources_after_drain(&session->sources, why, may_retry);
}

void session_flush(struct session *session)
{
	flush(session, FLUSH_WINDOW, false);
}

static void on_wake(evutil_socket_t fd, short what, void *session)
{
	session_drain(session);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct session *session = context;
	struct counters *counters = &session->outlet.host.counters;

	kernel_counters(session->kernel, counters);
	flush(session, FLUSH_TICK, false);
	if (counters->lost_exits != session->lost_exits)
		tracker_sweep(session->tracker);
	session->lost_exits = counters->lost_exits;
	if (counters->table_full && !session->said_full) {
		log_info(
			"there are more than %d processes to follow, and newer ones are left out\nChoose a narrower target.",
			PROCESSES_MAX);
		session->said_full = true;
	}
}

static void on_roots_gone(void *context)
{
	struct session *session = context;

	session_drain(session);
	if (session->outlet.hooks.finished)
		session->outlet.hooks.finished(session->outlet.hooks.context);
}

static void watch(struct session *session)
{
	struct timeval interval =
		duration_to_timeval(session->options.drain_interval_ns ?: DRAIN_INTERVAL_NS);
	struct event_base *loop = session->outlet.host.loop;
	pid_list command = { .items = &session->launch.pid, .count = 1 };

	session->wake = event_new(loop, kernel_wake_fd(session->kernel), EV_READ | EV_PERSIST,
				  on_wake, session);
	session->tick = event_new(loop, -1, EV_PERSIST, on_tick, session);
	event_add(session->wake, NULL);
	event_add(session->tick, &interval);
	session->roots =
		roots_watch(loop, session->launch.pid ? &command : &session->options.targets.pids,
			    on_roots_gone, session);
}

static int find_targets(struct session *session, struct error *error)
{
	const struct targets *targets = &session->options.targets;
	int denied;

	members_list(&session->members, targets, session->outlet.host.cgroup_fd,
		     session->launch.pid, session->kernel);
	if (targets->command)
		return 0;
	denied = tracker_inspect(session->tracker, session->members.items, session->members.count);
	return targets->pids.count ? census_require_usable(&session->census, targets, denied, error)
				   : 0;
}

static void on_task_layout(void *kernel, int pid, const struct task_layout *layout)
{
	kernel_put_task_layout(kernel, pid, layout);
}

static int open_kernel(struct session *session, const struct source_needs *needs,
		       struct error *error)
{
	const struct targets *targets = &session->options.targets;
	struct kernel_options options = {
		.settings = {
			.scope = targets_are_members(targets) ? SCOPE_MEMBERS : SCOPE_ALL,
			.follow_children = !targets->no_children,
			.ignore_execs = session->options.paused, /* their search is slow to verify */
			.copy_environment = session->options.service_labels,
			.announce_at_once = needs->prompt_processes,
			.walk_options = needs->walk_options,
		},
		.rate = session->options.rate,
		.receive = on_record,
		.context = session,
	};

	if (session->options.frame_addresses)
		options.settings.walk_options |= WALK_ADDRESSES;
	if (session->options.outer_interpreters && !session->options.async)
		options.settings.walk_options |= WALK_OUTER;
	if (session->options.async)
		options.settings.walk_options |= WALK_TASKS;
	if (session->options.rate >= LEASE_RATE_MIN && !session->options.event_kinds)
		options.settings.walk_options |= WALK_LEASES;
	if (targets_are_cgroup(targets)) {
		options.cgroup_fd = targets_open_cgroup(targets, error);
		if (options.cgroup_fd < 0)
			return options.cgroup_fd;
		session->outlet.host.cgroup_fd = options.cgroup_fd;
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
		.code_hooks = { session->kernel, kernel_describe_again },
		.async_hooks = { session->kernel, on_task_layout },
	});
	return 0;
}

static void equip_host(struct session *session, const struct source_needs *needs)
{
	const struct session_options *options = &session->options;
	struct history_options own = { .samples_max = MAX(HISTORY_SECONDS * options->rate,
							  HISTORY_SAMPLES_MIN) };
	struct source_host *host = &session->outlet.host;

	session->outlet.sources = &session->sources;
	host->drain = drain_for_source;
	host->kernel = session->kernel;
	host->tracker = session->tracker;
	host->resolver = session->resolver;
	host->members = targets_are_members(&options->targets) ? &session->members : NULL;
	host->history = options->history ?: needs->history ? history_new(&own) : NULL;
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

static int start_sources(struct session *session, struct error *error)
{
	struct source_host *host = &session->outlet.host;
	int err = sources_open(&session->sources, host, error);

	host->start_ns = clock_now();
	host->end_ns = UINT64_MAX;
	sources_before_drain(&session->sources, FLUSH_START);
	return err;
}

static int session_start(struct session *session, struct error *error)
{
	struct targets *targets = &session->options.targets;
	struct source_needs needs = sources_needs(&session->options);
	int err = targets_check_pids(targets, error);

	if (!err && targets->command)
		err = launch_prepare(&session->launch, targets->command, error);
	err = err ?: open_kernel(session, &needs, error);
	if (err)
		return err;
	equip_host(session, &needs);
	err = find_targets(session, error);
	err = err ?: choose_frames(session, &session->options.native, error);
	if (!err && !session->options.paused)
		err = start_sources(session, error);
	err = err ?: kernel_listen(session->kernel, error);
	if (!err && targets->command)
		err = launch_release(&session->launch, error);
	if (!err)
		watch(session);
	return err;
}

struct session *session_open(const struct session_options *options,
			     const struct session_hooks *hooks, struct event_base *loop,
			     struct error *error)
{
	struct session *session = xcalloc(1, sizeof(*session));

	session->options = *options;
	outlet_init(&session->outlet, &session->options, hooks);
	session->outlet.host.loop = loop;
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
	return start_sources(session, error);
}

void session_stop(struct session *session)
{
	struct source_host *host = &session->outlet.host;

	host->end_ns = MIN(host->end_ns, clock_now());
	for (int tries = 1; !flush(session, FLUSH_END, tries < END_TRIES); tries++)
		usleep(END_PAUSE_US);
	session_drain(session);
	sources_totals(&session->sources, &session->totals);
	sources_close(&session->sources, host);

	/* What came meanwhile would otherwise stay in the kernel's count of samples taken. */
	session_drain(session);
}

struct session_span session_span(const struct session *session)
{
	return (struct session_span){ session->outlet.host.start_ns, session->outlet.host.end_ns };
}

/* The programs are loaded anew, so that those without native frames need have no trace of them. */
int session_set_native(struct session *session, const struct native_options *options,
		       struct error *error)
{
	struct error ignored;
	int err;

	session_stop(session);
	err = choose_frames(session, options, error) ?: start_sources(session, error);
	if (!err) {
		session->options.native = *options;
		return 0;
	}
	session_stop(session);
	if (!choose_frames(session, &session->options.native, &ignored))
		start_sources(session, &ignored);
	return err;
}

void session_tally(const struct session *session, struct tally *tally)
{
	static const struct tally_reason reasons[] = {
#define LOSS(name, key, dropped, text, advice) { key, text, dropped, 0, advice },
		LOSSES(LOSS)
#undef LOSS
	};
	struct counters counters;

	_Static_assert(ARRAY_SIZE(reasons) <= TALLY_REASONS, "");
	kernel_counters(session->kernel, &counters);
	tally->taken = MAX((int64_t)counters.taken - session->samples_resolved +
				   session->outlet.samples_emitted,
			   0);
	tally->count = ARRAY_SIZE(reasons);
	for (size_t at = 0; at < tally->count; at++) {
		tally->reasons[at] = reasons[at];
		tally->reasons[at].samples = counters.losses[at + 1] + session->losses[at + 1];
	}
}

void session_event_totals(const struct session *session, struct event_totals *totals)
{
	*totals = session->totals;
	sources_totals(&session->sources, totals);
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
	bool none_readable = session->census.refused && !session->census.usable;
	struct source_host *host = &session->outlet.host;
	int status;

	sources_close(&session->sources, host);
	if (session->wake) {
		event_free(session->wake);
		event_free(session->tick);
	}
	if (session->launch.pid && roots_are_gone(session->roots))
		roots_mention_orphans(session->kernel);
	roots_free(session->roots);
	tracker_free(session->tracker);
	if (!session->options.history)
		history_free(host->history);
	unwinder_close(session->unwinder);
	resolver_free(session->resolver);
	kernel_close(session->kernel);
	if (host->cgroup_fd >= 0)
		close(host->cgroup_fd);
	vec_release(&session->members);
	census_release(&session->census);

	status = launch_wait(&session->launch);
	if (!status && none_readable && session->options.targets.command)
		status = 1;
	free(session);
	return status;
}
