#include "agent/agent.h"

#include <event2/event.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/page.h"
#include "agent/routes.h"
#include "agent/scrape.h"
#include "base/log.h"

#define LAST_SENDS_NS (3 * NS_PER_S)
#define LAST_SENDS_POLL_NS (20 * NS_PER_MS)

static void close_window(struct agent *agent, uint64_t now_ns)
{
	struct profile *profile = agent->window.profiles[agent->recorder.options.mode];

	recorder_end(&agent->recorder, &agent->window, now_ns);
	profile_info(profile)->title =
		xstrdup(labels_find(&agent->config->labels, LABEL_HOST)->text);
	store_writer_add(agent->writer, profile, &agent->config->labels);
}

/* Each is due an interval after the last was due, so that lateness does not add up. */
static void open_window(struct agent *agent, uint64_t start_ns)
{
	uint64_t interval = config_number(agent->config, SETTING_INTERVAL), now = clock_now();
	struct timeval wait;

	recorder_begin(&agent->recorder, &agent->window, 1 << agent->recorder.options.mode,
		       start_ns, true);
	agent->window_due_ns += interval;
	if (agent->window_due_ns < start_ns + interval / 2 ||
	    agent->window_due_ns > start_ns + 3 * interval / 2)
		agent->window_due_ns = start_ns + interval;
	wait = duration_to_timeval(agent->window_due_ns - MIN(now, agent->window_due_ns));
	event_base_update_cache_time(agent->loop);
	evtimer_add(agent->window_timer, &wait);
}

static void on_window_due(int fd, short what, void *context)
{
	struct agent *agent = context;
	uint64_t now = recorder_catch_up(&agent->recorder);

	close_window(agent, now);
	open_window(agent, now);
	services_expire(&agent->recorder.services, SERVICE_KEEP_NS, now);
}

static void end_windows(void *context, uint64_t now_ns)
{
	struct agent *agent = context;

	close_window(agent, now_ns);
	scrapes_end(agent->scrapes, now_ns);
}

static bool samples_differently(const struct config *old, const struct config *new)
{
	for (int id = 0; id < SETTING_COUNT; id++)
		if (setting_table[id].resamples && config_number(old, id) != config_number(new, id))
			return true;
	/* For the sake of one metric, a command's session is left as it is. */
	return old->session.gil_totals != new->session.gil_totals && !new->session.targets.command;
}

static int listen_as(struct agent *agent, const struct config *config, struct error *error)
{
	if (!server_listen(agent->server,
			   config_text(config, SETTING_LISTEN) ? &config->address : NULL, error))
		return 0;
	return error_blame(error, config_origin(config, SETTING_LISTEN));
}

/* A window has one set of labels and one length, so only a change in those ends it early. */
static bool ends_window(const struct config *old, const struct config *new)
{
	return config_labels_differ(old, new) ||
	       config_number(old, SETTING_INTERVAL) != config_number(new, SETTING_INTERVAL);
}

/* All or nothing. On success every window that had to end has ended. */
static int change_over(struct agent *agent, const struct config *config, struct error *error)
{
	const char *directory = config_text(agent->config, SETTING_DIR);
	bool resample = samples_differently(agent->config, config);

	if (strcmp(config_text(config, SETTING_DIR), directory))
		return error_set(error, -EBUSY,
				 "%s: a running agent stays in %s\nRestart it to move.",
				 config_origin(config, SETTING_DIR), directory);
	if (resample && config->session.targets.command)
		return error_set(error, -EBUSY,
				 "the sampling of a command that the agent started cannot change\n"
				 "Restart them both.");
	if (store_writer_prepare(agent->writer, config, error) || listen_as(agent, config, error))
		return -EINVAL;
	if (!resample) {
		if (ends_window(agent->config, config))
			close_window(agent,
				     agent->window_due_ns = recorder_catch_up(&agent->recorder));
		return 0;
	}
	if (recorder_start(&agent->recorder, &config->session, end_windows, error)) {
		listen_as(agent, agent->config, &(struct error){ 0 });
		return -EINVAL;
	}
	agent->window_due_ns = agent->recorder.since_ns;
	return 0;
}

static void reload(struct agent *agent)
{
	struct error error;
	struct config *config = config_load(agent->flags, &error);
	char *changes;

	if (!config || change_over(agent, config, &error)) {
		log_info("%s\nThe reload has changed nothing: the old config stays.", error.text);
		agent->failed_reloads++;
		config_free(config);
		return;
	}
	changes = config_changes(agent->config, config);
	config_free(agent->config);
	agent->config = config;
	store_writer_configure(agent->writer, config);
	if (!agent->window.open)
		open_window(agent, agent->window_due_ns);
	agent->reloads++;
	if (changes)
		config_warn(config);
	log_info("reloaded the config: %s", changes ?: "nothing has changed");
	free(changes);
}

static void on_signal(int fd, short what, void *context)
{
	struct agent *agent = context;
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGHUP) {
		if (!agent->ending)
			reload(agent);
		return;
	}
	/* What the terminal sends goes to the whole group, and has reached the command already. */
	if (info.ssi_code != SI_KERNEL)
		session_signal_command(agent->recorder.session, info.ssi_signo);
	agent->ended_by = info.ssi_signo;
	event_base_loopbreak(agent->loop);
}

static void on_finished(void *context)
{
	struct agent *agent = context;

	event_base_loopbreak(agent->loop);
}

/* They wait for the loop from the start, so that an early SIGTERM still gives a window. */
static int hold_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGQUIT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void on_libevent_message(int severity, const char *message)
{
	log_debug("libevent: %s", message);
}

static int start(struct agent *agent, struct error *error)
{
	struct config *config = agent->config;
	char *targets;

	config_warn(config);
	if (!(agent->writer = store_writer_open(config_text(config, SETTING_DIR), error)) ||
	    store_writer_prepare(agent->writer, config, error) || listen_as(agent, config, error) ||
	    recorder_start(&agent->recorder, &config->session, NULL, error))
		return -EINVAL;
	store_writer_configure(agent->writer, config);
	open_window(agent, clock_now());
	malloc_trim(0); /* loading the BPF programs took more than running them will */

	targets = targets_describe(&config->session.targets);
	log_info("profiling %s at %u Hz, into %s", targets, config->session.rate,
		 config_text(config, SETTING_DIR));
	free(targets);
	return 0;
}

/* Whatever is not sent by the end is still queued at the next start. */
static void finish_sending(struct agent *agent)
{
	uint64_t began = clock_now();
	int ended_by = agent->ended_by;

	store_writer_flush(agent->writer);
	do {
		uint64_t timeout_ns =
			ended_by ? LAST_SENDS_NS : config_number(agent->config, SETTING_LINGER);
		struct timeval moment = duration_to_timeval(LAST_SENDS_POLL_NS);

		if (clock_now() - began >= timeout_ns)
			break;
		agent->ended_by = 0;
		event_base_loopexit(agent->loop, &moment);
		event_base_dispatch(agent->loop);
	} while (!agent->ended_by && store_writer_is_sending(agent->writer, !ended_by));
	agent->ended_by = ended_by;
}

/* Returns the closing line. */
static char *finish(struct agent *agent)
{
	struct store_writer_stats stats;
	struct tally tally;
	uint64_t lost = 0;
	char *samples, *line;

	agent->ending = true;
	evtimer_del(agent->window_timer);
	session_stop(agent->recorder.session);
	end_windows(agent, clock_now());
	finish_sending(agent);

	stats = store_writer_stats(agent->writer);
	for (int reason = 0; reason < WINDOW_LOSSES; reason++)
		lost += stats.lost[reason];
	recorder_tally(&agent->recorder, &tally);
	samples = tally_describe(&tally);
	line = xasprintf(lost ? "%s; %" PRIu64 " window%s stored, %" PRIu64 " lost"
			      : "%s; %" PRIu64 " window%s stored",
			 samples, stats.written, stats.written == 1 ? "" : "s", lost);
	free(samples);
	if (tally_advice(&tally)) {
		char *counts = line;

		line = xasprintf("%s. %s", counts, tally_advice(&tally));
		free(counts);
	}
	return line;
}

static int take_down(struct agent *agent)
{
	int status;

	server_free(agent->server);
	scrapes_free(agent->scrapes);
	pages_free(agent->pages);
	event_free(agent->window_timer);
	store_writer_close(agent->writer);
	status = recorder_close(&agent->recorder);
	config_free(agent->config);
	/* To be told to stop is the normal end, also for a command that we passed the signal to. */
	return agent->ended_by == SIGTERM && status == 128 + SIGTERM ? 0 : status;
}

int agent_run(const struct flags *flags, struct config *config)
{
	struct agent agent = { flags, config, event_base_new(), .started_wall_ns = clock_wall() };
	int signal_fd = hold_signals(), status;
	struct event *signals;
	struct error error;
	char *line = NULL;

	if (!agent.loop || signal_fd < 0) {
		error_format(&error, "cannot set up the event loop: %m");
		return error_report(&error);
	}
	event_set_log_callback(on_libevent_message);
	agent.recorder = (struct recorder){ agent.loop, on_finished, .context = &agent };
	agent.server = server_new(agent.loop, routes_handle, &agent);
	agent.scrapes = scrapes_new();
	agent.pages = pages_new();
	agent.window_timer = evtimer_new(agent.loop, on_window_due, &agent);
	signals = event_new(agent.loop, signal_fd, EV_READ | EV_PERSIST, on_signal, &agent);
	event_add(signals, NULL);
	if (!start(&agent, &error)) {
		event_base_dispatch(agent.loop);
		line = finish(&agent);
	}
	status = take_down(&agent);
	event_free(signals);
	event_base_free(agent.loop);
	close(signal_fd);
	if (!line)
		return error_report(&error);
	log_info("%s", line);
	free(line);
	return status;
}
