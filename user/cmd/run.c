#include "cmd/run.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "print/pause.h"

#define DEATHS_TOLD 5
#define DEATH_FRAMES 8
#define PROGRESS_INTERVAL_NS (250 * NS_PER_MS)

/* One that we were started with ignored, as under nohup, stays ignored. SIGINT never does. */
static sigset_t ending_signals(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (signals[i] == SIGINT ||
		    (!sigaction(signals[i], NULL, &action) && action.sa_handler != SIG_IGN))
			sigaddset(&set, signals[i]);
	return set;
}

int run_open(struct run *run, const struct session_options *options,
	     const struct session_hooks *hooks, struct error *error)
{
	sigset_t signals = ending_signals();

	/* From here on they wait for the loop, so that an early Ctrl-C still gives a result. */
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);

	run->context = hooks->context;
	run->loop = event_base_new();
	if (!run->loop)
		return error_set(error, -errno, "cannot set up the event loop: %m");
	run->session = session_open(options, hooks, run->loop, error);
	if (!run->session) {
		event_base_free(run->loop);
		return -EINVAL;
	}
	run->started_ns = session_span(run->session).start_ns;
	return 0;
}

void run_break(struct run *run)
{
	event_base_loopbreak(run->loop);
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
	struct signalfd_siginfo info;
	struct run *run = context;

	/* What the terminal sends goes to the whole group, and has reached the command already. */
	if (read(fd, &info, sizeof(info)) == sizeof(info) && info.ssi_code != SI_KERNEL)
		session_signal_command(run->session, info.ssi_signo);
	run->interrupted = true;
	run_break(run);
}

static void on_progress(evutil_socket_t fd, short what, void *context)
{
	struct run *run = context;

	run->progress(run->context);
}

void run_until_done(struct run *run, uint64_t duration_ns)
{
	struct timeval duration = duration_to_timeval(duration_ns);
	struct timeval interval = duration_to_timeval(PROGRESS_INTERVAL_NS);
	sigset_t signals = ending_signals();
	int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	struct event *interrupt = event_new(run->loop, fd, EV_READ, on_signal, run);
	struct event *progress = event_new(run->loop, -1, EV_PERSIST, on_progress, run);

	event_add(interrupt, NULL);
	if (run->progress)
		event_add(progress, &interval);
	if (duration_ns)
		event_base_loopexit(run->loop, &duration);
	event_base_dispatch(run->loop);
	session_stop(run->session);
	run->ended_ns = session_span(run->session).end_ns;

	event_free(progress);
	event_free(interrupt);
	close(fd);
}

void run_describe(const struct run *run, const struct session_options *options,
		  struct profile_info *info)
{
	struct tally tally;

	session_tally(run->session, &tally);
	info->measure = mode_measure(options->mode, NS_PER_S / options->rate);
	info->start_ns = run->started_ns;
	info->duration_ns = run->ended_ns - run->started_ns;
	info->start_wall_ns = clock_wall() - (clock_now() - run->started_ns);
	info->title = targets_describe(&options->targets);
	info->tally = tally_describe(&tally);
}

void run_note_death(struct run *run, const struct thread_event *death)
{
	struct pause_style style = { .frames = DEATH_FRAMES,
				     .wall_offset_ns = clock_wall() - clock_now() };
	char *text = NULL;
	size_t size;
	FILE *out = run->deaths.count < DEATHS_TOLD ? open_memstream(&text, &size) : NULL;

	if (!out) {
		run->deaths_untold++;
		return;
	}
	pause_print(out, death, &style);
	fclose(out);
	vec_push(&run->deaths, text);
}

static void tell_deaths(struct run *run)
{
	struct event_totals totals;

	vec_for_each(&run->deaths, text) {
		fputs(*text, stderr);
		free(*text);
	}
	vec_release(&run->deaths);
	session_event_totals(run->session, &totals);
	if (run->deaths_untold + totals.deaths_left_out)
		log_info("%" PRIu64 " more deaths were left out",
			 run->deaths_untold + totals.deaths_left_out);
}

int run_close(struct run *run)
{
	struct tally tally;
	char *line;
	int status;

	tell_deaths(run);
	session_tally(run->session, &tally);
	line = tally_describe(&tally);
	status = session_close(run->session);
	event_base_free(run->loop);
	if (tally_advice(&tally))
		log_info("%s. %s", line, tally_advice(&tally));
	else
		log_info("%s", line);
	free(line);
	return status;
}
