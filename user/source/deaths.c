/*
 * Processes that a signal kills. Their threads' stacks come one by one, and make one event when the
 * process has ended.
 */
#include "kernel/deaths.h"

#include <signal.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "model/stack.h"
#include "source/source.h"

#define THREADS_KEPT 1024

/* A process that handles SIGABRT has died of it if it fails this soon afterwards. */
#define ABORT_GRACE_NS (30 * NS_PER_S)
#define ESCALATION_NS (10 * NS_PER_S)

/* A whole pool of workers may die at once, but a crash loop must not fill a disk. */
static const struct budget_terms allowance = { .at_once = 100, .per_second = 1 };

struct last_stack {
	struct thread_stack thread;
	struct labels labels;
	bool holds_gil;
};

struct dying {
	struct process *process;
	uint64_t id; /* DETAIL_DEATH */
	uint64_t time_ns;
	VEC(struct last_stack) stacks;
	bool timed_out; /* they are those of the SIGABRT before the signal that `id` stands for */
};

struct deaths {
	struct source_host *host;
	struct job *loading;	   /* until it is done, it owns the next two */
	struct death_hooks *hooks; /* NULL where they cannot be had */
	struct error error;

	struct table dying; /* by pid */
	struct budget budget;
	uint64_t left_out;
};

static void load_hooks(void *source)
{
	struct deaths *deaths = source;

	deaths->hooks = death_hooks_attach(deaths->host->kernel, &deaths->error);
}

static void on_loaded(void *source)
{
	struct deaths *deaths = source;

	deaths->loading = NULL;
	if (!deaths->hooks)
		log_info("deaths will be missing: %s", deaths->error.text);
}

/*
 * The verifier takes as long over these hooks as over the sampler, which need not wait for them.
 * But a command may die at once, and with one CPU the verifier would take it from the target.
 */
static void *deaths_open(struct source_host *host, struct error *error)
{
	struct deaths *deaths = xmemdup(&(struct deaths){ .host = host }, sizeof(*deaths));

	if (host->options->deaths_later && !host->options->targets.command && get_nprocs() > 1)
		deaths->loading = job_start(host->loop, load_hooks, on_loaded, deaths);
	if (!deaths->loading) {
		load_hooks(deaths);
		on_loaded(deaths);
	}
	return deaths;
}

static void dying_clear(struct dying *dying)
{
	vec_for_each(&dying->stacks, last) {
		stack_release(&last->thread.stack);
		labels_release(&last->labels);
	}
	vec_release(&dying->stacks);
}

static void dying_free(void *dying)
{
	dying_clear(dying);
	free(dying);
}

static void deaths_close(void *source)
{
	struct deaths *deaths = source;

	job_finish(deaths->loading);
	table_release(&deaths->dying, dying_free);
	death_hooks_detach(deaths->hooks);
	free(deaths);
}

static struct dying *dying_of(struct deaths *deaths, struct process *process)
{
	uint64_t hash = hash_number(process->pid);
	struct dying *dying = table_find(&deaths->dying, hash, NULL, NULL);

	if (!dying) {
		dying = xmemdup(&(struct dying){ .process = process }, sizeof(*dying));
		table_insert(&deaths->dying, hash, dying);
	}
	return dying;
}

static struct last_stack *stack_of(const struct dying *dying, int tid)
{
	vec_for_each(&dying->stacks, last)
		if (last->thread.tid == tid)
			return last;
	return NULL;
}

/*
 * On a timeout gunicorn sends SIGABRT. The worker unwinds its stack and exits, perhaps with status
 * 0, or gets a SIGKILL a second later. Either way it is the first stack that tells why.
 */
static bool serves_gunicorn(const struct dying *dying)
{
	const struct last_stack *main = stack_of(dying, dying->process->pid);

	for (size_t at = 0; main && at < main->thread.stack.depth; at++)
		if (frame_is(main->thread.stack.frames[at], "/gunicorn/arbiter.py", "spawn_worker"))
			return true;
	return false;
}

/* The stacks so far, if any, were those of a SIGABRT that it has handled. */
static void dying_start_over(struct dying *dying, uint64_t id, uint64_t time_ns)
{
	dying->id = id;
	dying->timed_out = serves_gunicorn(dying) && time_ns - dying->time_ns < ESCALATION_NS;
	if (dying->timed_out)
		return;
	dying_clear(dying);
	dying->time_ns = time_ns;
}

static void deaths_take(void *source, const struct source_record *record)
{
	const struct sample *sample = &record->sample;
	struct dying *dying = dying_of(source, sample->process);
	struct last_stack last = { .thread.tid = sample->tid, .holds_gil = sample->holds_gil };

	job_finish(((struct deaths *)source)->loading);
	if (dying->id != (uint64_t)record->details[DETAIL_DEATH])
		dying_start_over(dying, record->details[DETAIL_DEATH], sample->time_ns);
	if (!sample->stack.depth || dying->stacks.count == THREADS_KEPT ||
	    stack_of(dying, sample->tid))
		return;
	last.thread.stack = stack_copy(&sample->stack);
	labels_set_all(&last.labels, sample->labels);
	vec_push(&dying->stacks, last);
}

/* The only thread that was in a request, or 0. */
static int thread_in_request(const struct dying *dying)
{
	int found = 0;

	vec_for_each(&dying->stacks, last) {
		if (!labels_find(&last->labels, LABEL_REQUEST))
			continue;
		if (found)
			return 0;
		found = last->thread.tid;
	}
	return found;
}

/* The thread that brought it about; or else the one that was at work, or the main one. */
static int thread_to_blame(const struct dying *dying, const struct termination *termination)
{
	if (termination->origin.own_tid)
		return (int)termination->origin.own_tid;
	vec_for_each(&dying->stacks, last)
		if (last->holds_gil)
			return last->thread.tid;
	return thread_in_request(dying) ?: dying->process->pid;
}

static int by_tid(const void *one, const void *other)
{
	return ((const struct thread_stack *)one)->tid - ((const struct thread_stack *)other)->tid;
}

static void report(struct source_host *host, const struct dying *dying,
		   const struct termination *termination)
{
	const struct signal_origin *origin = &termination->origin;
	char *sender =
		text_printable_bytes(origin->name, strnlen(origin->name, sizeof(origin->name)));
	struct thread_event event = {
		.kind = EVENT_DEATH,
		.time_ns = termination->time_ns,
		.labels = &dying->process->labels,
		.process = dying->process,
		.tid = thread_to_blame(dying, termination),
		.death = { .signal = (int)termination->signal,
			   .oom = termination->oom,
			   .sender_pid = (int)origin->pid,
			   .sender_name = origin->by_process ? sender : NULL,
			   .resident_bytes = origin->resident_pages * getpagesize() },
	};
	VEC(struct thread_stack) others = { 0 };

	vec_for_each(&dying->stacks, last) {
		if (last->thread.tid != event.tid) {
			vec_push(&others, last->thread);
			continue;
		}
		event.stack = last->thread.stack;
		event.labels = &last->labels;
	}
	vec_sort(&others, by_tid);
	event.death.others = others.items;
	event.death.other_count = others.count;
	host->emit_event(host, &event);
	vec_release(&others);
	free(sender);
}

static bool is_fatal(const struct dying *dying, const struct termination *termination,
		     uint64_t now_ns)
{
	if (!termination->handled)
		return !termination->exited ||
		       WTERMSIG(termination->exit_code) == termination->signal;
	return termination->exited && now_ns - termination->time_ns < ABORT_GRACE_NS &&
	       !WTERMSIG(termination->exit_code) &&
	       (termination->exit_code || serves_gunicorn(dying));
}

static void judge(struct deaths *deaths, struct dying *dying, struct termination *termination)
{
	if (dying->id != (termination->time_ns & DETAIL_MAX))
		dying_start_over(dying, 0, termination->time_ns);
	if (!is_fatal(dying, termination, deaths->host->now()))
		return;
	if (!budget_remains(&deaths->budget, allowance)) {
		deaths->left_out++;
		return;
	}
	deaths->budget.spent++;
	if (dying->timed_out && termination->signal == SIGKILL && termination->origin.by_process) {
		termination->signal = SIGABRT;
		termination->time_ns = dying->time_ns;
	} else if (dying->timed_out && termination->signal != SIGABRT) {
		dying_clear(dying);
	}
	report(deaths->host, dying, termination);
}

static void deaths_process_ended(void *source, struct instance *instance)
{
	struct deaths *deaths = source;
	struct dying *dying = dying_of(deaths, &instance->process);
	struct termination termination;

	if (!deaths->loading && deaths->hooks &&
	    death_hooks_take_termination(deaths->hooks, instance->process.pid, &termination))
		judge(deaths, dying, &termination);
	table_remove(&deaths->dying, hash_number(instance->process.pid), dying);
	dying_free(dying);
}

/* A process that is still writing its core when the run ends is as good as dead. */
static bool deaths_after_drain(void *source, enum flush why)
{
	struct deaths *deaths = source;
	struct dying *dying;
	struct termination termination;

	if (why == FLUSH_END)
		table_for_each(&deaths->dying, dying)
			if (death_hooks_take_termination(deaths->hooks, dying->process->pid,
							 &termination))
				judge(deaths, dying, &termination);
	return true;
}

static void deaths_totals(const void *source, struct event_totals *totals)
{
	totals->deaths_left_out += ((const struct deaths *)source)->left_out;
}

const struct source_ops source_deaths = {
	.triggers = 1 << TRIGGER_DEATH,
	.open = deaths_open,
	.close = deaths_close,
	.take = deaths_take,
	.process_ended = deaths_process_ended,
	.after_drain = deaths_after_drain,
	.totals = deaths_totals,
};
