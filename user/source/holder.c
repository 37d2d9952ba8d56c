#include "source/holder.h"

#include "aggregate/consensus.h"

#define ANY_INTERPRETER UINT32_MAX

struct waiter {
	int tid;
	uint32_t interpreter;
};

static bool holds_its_gil(const struct history_sample *sample, const void *context)
{
	const struct waiter *waiter = context;

	return sample->holds_gil && sample->tid != waiter->tid && sample->stack->wait != WAIT_GIL &&
	       (sample->interpreter == waiter->interpreter ||
		waiter->interpreter == ANY_INTERPRETER);
}

static bool is_of_thread(const struct history_sample *sample, const void *tid)
{
	return sample->tid == *(const int *)tid;
}

static int by_tid(const void *one, const void *other)
{
	return ((const struct history_sample *)one)->tid -
	       ((const struct history_sample *)other)->tid;
}

static int busiest_thread(history_sample_list *samples)
{
	uint64_t weight = 0, most = 0;
	int tid = 0, busiest = 0;

	vec_sort(samples, by_tid);
	vec_for_each(samples, sample) {
		weight = (sample->tid == tid ? weight : 0) + sample->weight_ns;
		tid = sample->tid;
		if (weight > most) {
			most = weight;
			busiest = tid;
		}
	}
	return busiest;
}

static struct thread_stack find_in(const struct history *history, const struct thread_event *wait,
				   uint32_t interpreter)
{
	struct history_query span = { wait->process->pid, 0, wait->time_ns,
				      wait->time_ns + wait->duration_ns };
	history_sample_list samples = history_select(history, &span);
	struct thread_stack holder;

	history_samples_filter(&samples, holds_its_gil, &(struct waiter){ wait->tid, interpreter });
	holder.tid = busiest_thread(&samples);
	history_samples_filter(&samples, is_of_thread, &holder.tid);
	holder.stack = samples_consensus(&samples);
	vec_release(&samples);
	return holder;
}

/* Interpreters may share a GIL, so if none of the waiter's own was seen with one, any will do. */
struct thread_stack gil_holder_find(const struct history *history, const struct thread_event *wait,
				    uint32_t interpreter)
{
	struct thread_stack holder = find_in(history, wait, interpreter);

	return holder.tid ? holder : find_in(history, wait, ANY_INTERPRETER);
}
