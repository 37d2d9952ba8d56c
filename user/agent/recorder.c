#include "agent/recorder.h"

#include "agent/identity.h"
#include "base/log.h"
#include "format/format.h"
#include "model/stack.h"
#include "print/death.h"

#define WINDOW_STACKS_MAX (1 << 17)

/* Under this, the two clocks were only read apart; over it, the wall clock has been set. */
#define CLOCK_STEP_NS (50 * NS_PER_MS)

static void on_started(void *context, struct process *process)
{
	struct recorder *recorder = context;

	/* It is picked from among the arguments, where a wrong pick could be a secret. */
	labels_remove(&process->labels, LABEL_APP_PACKAGE);
	identity_label(process, &recorder->processes);
	process->owner =
		services_enter(&recorder->services, labels_service(&process->labels), clock_now());
	table_insert(&recorder->processes, hash_number((uintptr_t)process), process);
}

static void on_ended(void *context, struct process *process)
{
	struct recorder *recorder = context;

	services_leave(process->owner, clock_now());
	table_remove(&recorder->processes, hash_number((uintptr_t)process), process);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct recorder *recorder = context;
	struct service_totals *totals = sample->process->owner;
	uint64_t ns = sample_ns(sample);
	struct sample own = *sample;

	if (sample->time_ns < recorder->since_ns)
		return;
	totals->cpu_ns += sample->wait ? 0 : ns;
	totals->gil_wait_ns += sample->wait == WAIT_GIL ? ns : 0;
	totals->collector_ns += sample->collecting ? ns : 0;
	vec_for_each(&recorder->windows, window) {
		/* It may have been on its way here as the window before was ended. */
		own.time_ns = MAX(sample->time_ns, (*window)->start_ns);
		for (enum mode mode = 0; mode < MODES; mode++)
			if ((*window)->profiles[mode] && sample_in_mode(sample, mode))
				profile_add((*window)->profiles[mode], &own);
	}
}

static void note_death(const struct thread_event *death)
{
	struct service_totals *totals = death->process->owner;
	const struct label *request = labels_find(death->labels, LABEL_REQUEST);
	size_t own = stack_own_frame(&death->stack);
	char *cause = death_describe(death), *place = NULL;

	totals->deaths[death->death.oom ? 0 : death->death.signal % NSIG]++;
	if (death->stack.depth)
		place = frame_spell(death->stack.frames[own < death->stack.depth ? own : 0]);
	log_info("process %d of %s was %s%s%s%s%s", death->process->pid,
		 labels_service(&death->process->labels), cause, place ? ", in " : "", place ?: "",
		 request ? ", during the request " : "", request ? request->text : "");
	free(cause);
	free(place);
}

static void on_pause(void *context, const struct thread_event *pause)
{
	struct recorder *recorder = context;

	if (pause->time_ns + pause->duration_ns < recorder->since_ns)
		return;
	if (pause->kind == EVENT_DEATH)
		note_death(pause);
	vec_for_each(&recorder->windows, window)
		for (enum mode mode = 0; mode < MODES; mode++)
			if ((*window)->profiles[mode])
				profile_add_event((*window)->profiles[mode], pause);
}

static void on_finished(void *context)
{
	struct recorder *recorder = context;

	recorder->finished(recorder->context);
}

/* Every session lists the same reasons, in the same order. */
static void tally_add(struct tally *sum, const struct tally *other, int sign)
{
	sum->taken += sign * other->taken;
	for (size_t i = 0; i < MIN(sum->count, other->count); i++)
		sum->reasons[i].samples += sign * other->reasons[i].samples;
}

void recorder_tally(const struct recorder *recorder, struct tally *tally)
{
	session_tally(recorder->session, tally);
	tally_add(tally, &recorder->earlier, 1);
}

int recorder_start(struct recorder *recorder, const struct session_options *options,
		   void (*between)(void *context, uint64_t now_ns), struct error *error)
{
	struct session_hooks hooks = {
		.context = recorder,
		.process_started = on_started,
		.process_ended = on_ended,
		.sample = on_sample,
		.event = on_pause,
		.finished = on_finished,
	};
	struct session *old = recorder->session, *fresh;
	struct tally tally;

	if (old)
		session_drain(old);
	else
		recorder->options = *options; /* samples may come while it opens */
	if (!(fresh = session_open(options, &hooks, recorder->loop, error)))
		return -EINVAL;
	if (old) {
		uint64_t now = clock_now();

		session_stop(old);
		between(recorder->context, now);
		recorder_tally(recorder, &tally);
		session_close(old);
		recorder->earlier = tally;
		recorder->since_ns = now;
	}
	recorder->session = fresh;
	recorder->options = *options;
	return 0;
}

int recorder_close(struct recorder *recorder)
{
	int status = recorder->session ? session_close(recorder->session) : 0;

	vec_release(&recorder->windows);
	table_release(&recorder->processes, NULL);
	services_release(&recorder->services);
	return status;
}

uint64_t recorder_catch_up(struct recorder *recorder)
{
	session_flush(recorder->session);
	return clock_now();
}

void recorder_begin(struct recorder *recorder, struct window *window, unsigned int modes,
		    uint64_t start_ns, bool timeline)
{
	*window = (struct window){ .open = true, .start_ns = start_ns };
	for (enum mode mode = 0; mode < MODES; mode++)
		if (modes & 1 << mode)
			window->profiles[mode] = profile_new(
				&(struct profile_options){ timeline, WINDOW_STACKS_MAX });
	recorder_tally(recorder, &window->tally);
	vec_push(&recorder->windows, window);
}

static uint64_t wall_time_of(struct recorder *recorder, uint64_t time_ns)
{
	uint64_t before = clock_now(), gap = clock_wall() - before;
	bool prompt = clock_now() - before < CLOCK_STEP_NS;

	if (!recorder->wall_gap_ns ||
	    (prompt && (uint64_t)llabs((int64_t)(gap - recorder->wall_gap_ns)) > CLOCK_STEP_NS))
		recorder->wall_gap_ns = gap;
	return time_ns + recorder->wall_gap_ns;
}

void recorder_end(struct recorder *recorder, struct window *window, uint64_t end_ns)
{
	struct tally tally;

	vec_for_each(&recorder->windows, open)
		if (*open == window)
			*open = recorder->windows.items[--recorder->windows.count];
	window->open = false;
	recorder_tally(recorder, &tally);
	tally_add(&tally, &window->tally, -1);
	for (enum mode mode = 0; mode < MODES; mode++)
		if (window->profiles[mode])
			*profile_info(window->profiles[mode]) = (struct profile_info){
				.measure = mode_measure(mode, NS_PER_S / recorder->options.rate),
				.start_ns = window->start_ns,
				.start_wall_ns = wall_time_of(recorder, window->start_ns),
				.duration_ns = end_ns - window->start_ns,
				.tally = tally_describe(&tally),
			};
}
