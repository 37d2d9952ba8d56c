#include "source/waits/unlocks.h"

#include "aggregate/consensus.h"
#include "base/text.h"
#include "model/library.h"
#include "model/stack.h"

/* Nobody tells us when a thread ends, so the table is emptied when it has grown to this. */
#define WAITERS_MAX 4096

struct unlock {
	struct thread_stack holder;
	uint64_t futex, time_ns;
};

struct unlocks {
	struct table by_waiter;
};

struct unlocks *unlocks_new(void)
{
	return xcalloc(1, sizeof(struct unlocks));
}

static void unlock_free(void *item)
{
	stack_release(&((struct unlock *)item)->holder.stack);
	free(item);
}

void unlocks_free(struct unlocks *unlocks)
{
	table_release(&unlocks->by_waiter, unlock_free);
	free(unlocks);
}

static bool only_releases(const struct frame *frame)
{
	return frame->kind != FRAME_PYTHON ||
	       (frame_in_library(frame) &&
		(frame_is(frame, NULL, "release") || frame_is(frame, NULL, "__exit__") ||
		 frame_is(frame, NULL, "_releaseLock") || frame_is(frame, NULL, "_release_save")));
}

/* A condition variable wakes its waiter by releasing a lock that it never held. */
static bool notifies(const struct frame *frame)
{
	return frame && text_starts_with(frame->short_name ?: frame->name, "notify");
}

void unlocks_take(struct unlocks *unlocks, const struct source_record *record)
{
	uint64_t hash = hash_number(record->details[DETAIL_WOKEN_TID]);
	struct stack stack = record->sample.stack;
	struct unlock *unlock;

	if (notifies(stack_python_frame(&stack, 0)))
		return;
	for (; stack.depth > 1 && only_releases(stack.frames[0]); stack.depth--)
		stack.frames++;
	if (unlocks->by_waiter.count == WAITERS_MAX)
		table_release(&unlocks->by_waiter, unlock_free);
	unlock = table_find(&unlocks->by_waiter, hash, NULL, NULL);
	if (!unlock) {
		unlock = xcalloc(1, sizeof(*unlock));
		table_insert(&unlocks->by_waiter, hash, unlock);
	}
	stack_release(&unlock->holder.stack);
	*unlock = (struct unlock){ { record->sample.tid, stack_copy(&stack) },
				   record->details[DETAIL_FUTEX],
				   record->sample.time_ns };
}

/* Whether it is in the same call of the function that has released the lock, and past its wait. */
static bool is_holding(const struct history_sample *sample, const struct stack *release)
{
	const struct stack *stack = &sample->stack->stack;

	if (stack->depth < release->depth ||
	    (sample->stack->wait == WAIT_LOCK && stack->depth <= release->depth + 1))
		return false;
	return frame_same_function(stack->frames[stack->depth - release->depth],
				   release->frames[0]) &&
	       stack_equal(&(struct stack){ stack->frames + stack->depth - release->depth + 1,
					    release->depth - 1 },
			   &(struct stack){ release->frames + 1, release->depth - 1 });
}

/* The release only shows the `with` statement. The samples before it show what took the time. */
static struct stack stack_while_held(const struct history *history, const struct wait *wait,
				     const struct unlock *unlock)
{
	const struct stack *release = &unlock->holder.stack;
	history_sample_list samples = history_select(
		history, &(struct history_query){ wait->sample.process->pid, unlock->holder.tid,
						  wait->start_ns, unlock->time_ns });
	size_t first = samples.count;
	struct stack stack = { 0 };

	while (first && is_holding(&samples.items[first - 1], release))
		first--;
	if (first < samples.count)
		stack = samples_consensus(&(history_sample_list){ samples.items + first,
								  .count = samples.count - first });
	vec_release(&samples);
	return stack.depth >= release->depth ? stack : *release;
}

struct thread_stack unlocks_holder(const struct unlocks *unlocks, const struct history *history,
				   const struct wait *wait)
{
	const struct unlock *unlock =
		table_find(&unlocks->by_waiter, hash_number(wait->sample.tid), NULL, NULL);

	if (!(wait->call.flags & WAITED_FOR_MUTEX) || !unlock || !unlock->holder.stack.depth ||
	    unlock->futex != wait->call.futex || unlock->time_ns < wait->start_ns ||
	    stack_awaits_signal(&wait->sample.stack))
		return (struct thread_stack){ 0 };
	return (struct thread_stack){ unlock->holder.tid,
				      history ? stack_while_held(history, wait, unlock)
					      : unlock->holder.stack };
}
