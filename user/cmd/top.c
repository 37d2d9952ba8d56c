/* pybpf top: connects a session to the screen, or to a report for each interval. */
#include <event2/event.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cmd/command.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "cmd/run.h"
#include "cmd/top_settings.h"
#include "cmd/top_threads.h"
#include "discover/instance.h"
#include "target/proc.h"
#include "top/batch.h"
#include "top/screen.h"
#include "top/terminal.h"

/* The screen does not wait a whole interval for its first figures: this, and then twice as long. */
#define FIRST_DELAY_NS (200 * NS_PER_MS)

/* What is printed in place of the screen should fit on one. */
#define FINAL_ROWS 8

struct live {
	struct top_settings settings;
	struct run run;
	struct top *top;
	struct screen screen;
	struct thread_reader thread_reader;

	VEC(struct event *) events;
	struct event *timer;
	uint64_t delay_ns, due_ns, end_ns;
	uint64_t reports;

	bool report_due; /* at the end: of an interval cut short, or in place of the screen */
	int write_errno;
};

static bool read_usage(int pid, struct usage *usage)
{
	char arguments[ARGUMENTS_MAX];
	ssize_t size = proc_read(pid, "cmdline", arguments, sizeof(arguments));
	struct proc_stat stat;

	if (proc_stat_read(pid, &stat))
		return false;
	*usage = (struct usage){ .cpu_ns = stat.cpu_ns,
				 .threads = stat.threads,
				 .command = size > 0 ? arguments_join(arguments, size) : NULL,
				 .resident = stat.resident,
				 .parent = stat.parent,
				 .state = { stat.state } };
	return true;
}

static int save(struct profile *profile, const char *path, struct error *error)
{
	struct output output = { .path = path };
	struct stat old;
	int result;

	if (path && (!strcmp(path, "-") || (!stat(path, &old) && !S_ISREG(old.st_mode))))
		return error_set(error, -EINVAL, "cannot save to %s\nName a regular file.", path);
	result = output_open(&output, error) ?: output_write(&output, profile, error);
	if (!result && path)
		log_info("wrote %s", path);
	output_close(&output);
	return result;
}

static void on_process_started(void *context, struct process *process)
{
	process_list_add(&((struct live *)context)->top->process_list, process, clock_now());
}

static void on_process_ended(void *context, struct process *process)
{
	struct live *live = context;

	process_list_remove(&live->top->process_list, process->pid, clock_now());
	thread_reader_forget(&live->thread_reader, process);
}

static void on_sample(void *context, const struct sample *sample)
{
	process_list_count(&((struct live *)context)->top->process_list, sample);
}

static void on_death(void *context, const struct thread_event *death)
{
	run_note_death(&((struct live *)context)->run, death);
}

static void on_finished(void *context)
{
	struct live *live = context;

	live->report_due = true;
	run_break(&live->run);
}

static void update(struct live *live)
{
	struct tally tally;

	session_flush(live->run.session);
	session_tally(live->run.session, &tally);
	top_update(live->top, &tally, clock_now());
}

/* Prints what has been sampled since the last report. */
static void report(struct live *live)
{
	const struct profile_info *covered;

	update(live);
	covered = profile_about(live->top->recent);
	top_samples_reset(&live->top->samples, covered->start_ns + covered->duration_ns);
	(live->settings.json ? batch_write_json : batch_write_text)(live->top, live->settings.rows,
								    stdout);
	if (fflush(stdout) || ferror(stdout))
		live->write_errno = errno ?: EIO;
}

/* Keeps to the beat however long a refresh takes, but does not try to catch up after a stop. */
static void schedule(struct live *live)
{
	uint64_t now_ns = clock_now();
	struct timeval wait;

	live->due_ns += live->delay_ns;
	if (live->due_ns <= now_ns)
		live->due_ns = now_ns + live->delay_ns;
	live->due_ns = MIN(live->due_ns, live->end_ns);
	live->delay_ns = MIN(2 * live->delay_ns, live->settings.interval_ns);
	wait = duration_to_timeval(live->due_ns - MIN(now_ns, live->due_ns));
	evtimer_add(live->timer, &wait);
}

static void on_timer(int fd, short what, void *context)
{
	struct live *live = context;

	if (live->settings.batch) {
		report(live);
	} else {
		if (!live->screen.paused)
			update(live);
		screen_draw(&live->screen);
	}
	if (++live->reports < live->settings.iterations && live->due_ns < live->end_ns &&
	    !live->write_errno) {
		schedule(live);
		return;
	}
	live->report_due = false;
	run_break(&live->run);
}

/* Stacks with and without those frames would not add up, so the counts start afresh. */
static void toggle_frames(struct live *live)
{
	struct native_options *now = &live->settings.session.native, wanted = *now;
	struct screen *screen = &live->screen;
	struct error error;

	wanted.native ^= screen->toggles_native;
	wanted.kernel ^= screen->toggles_kernel;
	screen->toggles_native = screen->toggles_kernel = false;
	if (session_set_native(live->run.session, &wanted, &error)) {
		log_info("%s", error.text);
		return;
	}
	*now = wanted;
	top_samples_reset(&live->top->samples, clock_now());
	log_info("Native frames are %s, kernel frames are %s.", now->native ? "on" : "off",
		 now->kernel ? "on" : "off");
}

static void on_input(int fd, short what, void *context)
{
	struct pollfd terminal = { .fd = fd };
	struct live *live = context;

	/* A terminal that has gone is readable for ever, and SIGHUP goes only to its shell. */
	if (poll(&terminal, 1, 0) > 0)
		live->screen.wants_exit = true;
	screen_read_keys(&live->screen);
	if (live->screen.wants_exit) {
		session_signal_command(live->run.session, SIGTERM);
		run_break(&live->run);
		return;
	}
	if (live->screen.toggles_native || live->screen.toggles_kernel)
		toggle_frames(live);
	if (live->screen.wants_update)
		update(live);
	live->screen.wants_update = false;
	screen_draw(&live->screen);
}

static void on_resize(int signal, short what, void *context)
{
	terminal_resize();
	screen_draw(&((struct live *)context)->screen);
}

static void watch(struct live *live, int source, short what, event_callback_fn callback)
{
	struct event *event = event_new(live->run.loop, source, what | EV_PERSIST, callback, live);

	event_add(event, NULL);
	vec_push(&live->events, event);
}

static void unwatch_all(struct live *live)
{
	vec_for_each(&live->events, event)
		event_free(*event);
	vec_release(&live->events);
}

static int take_screen(struct live *live, struct error *error)
{
	/* curses leaves SIGWINCH alone, as it has a handler by now. */
	watch(live, SIGWINCH, EV_SIGNAL, on_resize);
	watch(live, STDIN_FILENO, EV_READ, on_input);
	if (!terminal_open())
		return error_set(error, -ENOTTY, "cannot set up the terminal\nTry --batch.");
	live->screen = (struct screen){ .top = live->top,
					.shared = live->settings.session.targets.command };
	log_redirect(screen_say, &live->screen);
	live->delay_ns = MIN(FIRST_DELAY_NS, live->delay_ns);
	update(live);
	screen_draw(&live->screen);
	return 0;
}

static int observe(struct live *live, struct error *error)
{
	const struct top_settings *settings = &live->settings;
	int result;

	live->timer = evtimer_new(live->run.loop, on_timer, live);
	vec_push(&live->events, live->timer);
	live->due_ns = live->run.started_ns;
	live->end_ns = settings->duration_ns ? live->due_ns + settings->duration_ns : UINT64_MAX;
	live->delay_ns = settings->interval_ns;
	live->report_due = settings->batch;
	top_samples_reset(&live->top->samples, live->due_ns);
	live->thread_reader = (struct thread_reader){ .session = live->run.session,
						      .history = live->top->samples.history };
	live->top->options.read_threads = thread_reader_read;
	live->top->options.threads_context = &live->thread_reader;
	if (settings->threads && !settings->batch)
		top_set_view(live->top, &view_threads);
	else if (settings->session.requests.names && !settings->batch)
		top_set_view(live->top, &view_requests);
	top_update_threads(live->top);
	if (!settings->batch && (result = take_screen(live, error)))
		return result;
	schedule(live);
	run_until_done(&live->run, 0);
	log_redirect(NULL, NULL);
	terminal_close();

	if (live->report_due && !live->write_errno) {
		top_show_everything(live->top);
		if (!settings->batch)
			live->settings.rows = MIN(settings->rows, FINAL_ROWS);
		report(live);
	}
	/* A reader that has seen enough, as `head` soon has, is no failure. */
	if (settings->batch && live->write_errno && live->write_errno != EPIPE)
		return error_set(
			error, -live->write_errno,
			"cannot write to stdout: %m\nMake room, or redirect it elsewhere.");
	return 0;
}

static int run_session(struct live *live)
{
	const struct session_hooks hooks = {
		.context = live,
		.process_started = on_process_started,
		.process_ended = on_process_ended,
		.sample = on_sample,
		.event = on_death,
		.finished = on_finished,
	};
	struct session_options options = live->settings.session;
	struct error error;
	int failed, status;

	/* The columns of the GIL and the collector need these samples, whichever are shown. */
	options.other_modes = 1 << MODE_CPU;
	options.gil_totals = true;
	options.gil_only = false;
	options.deaths = options.deaths_later = options.deadlocks = true;
	live->top->samples.no_idle = options.no_idle;
	options.history = live->top->samples.history;
	if (run_open(&live->run, &options, &hooks, &error))
		return error_report(&error);
	failed = observe(live, &error) ? error_report(&error) : 0;
	unwatch_all(live);
	thread_reader_release(&live->thread_reader);
	status = run_close(&live->run);
	return failed ?: status;
}

static bool has_screen(void)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return false;
	if (terminal_is_capable())
		return true;
	log_info("cannot draw on a terminal of the type '%s', so each interval is printed\n"
		 "For the screen, set TERM to a type that is installed, such as xterm.",
		 getenv("TERM") ?: "");
	return false;
}

static int top_run(int argc, char **argv)
{
	struct live live = { 0 };
	struct top_settings *settings = &live.settings;
	int status;

	options_parse(&top_argp, argc, argv, settings);
	settings->batch = settings->batch || !has_screen();
	live.top = top_new(
		&(struct top_options){
			.target = targets_describe(&settings->session.targets),
			.rate = settings->session.rate,
			.mode = settings->session.mode,
			.gil_only = settings->session.gil_only,
			.by_line = settings->by_line,
			.threads = settings->threads && settings->batch,
			.process_tree = settings->tree,
			.shape = settings->shape,
			.async = settings->session.async,
			.requests = settings->session.requests.names,
			.sort = settings->sort,
			.span_ns = settings->batch ? 0 : SCREEN_SPAN_NS,
			.read_usage = read_usage,
			.save = save,
		},
		clock_now());
	status = run_session(&live);
	top_free(live.top);
	vec_release(&settings->session.targets.pids);
	return status;
}

const struct command command_top = {
	.name = "top",
	.summary = "What is Python doing on this machine right now?",
	.argp = &top_argp,
	.run = top_run,
};
