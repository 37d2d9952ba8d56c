#include "aggregate/causes.h"

#include <math.h>
#include <string.h>

#include "base/table.h"
#include "model/library.h"
#include "model/stack.h"

#define STEPS_PER_DOUBLING 32
#define STEPS (48 * STEPS_PER_DOUBLING)

/* A thread's own function, perhaps under a module and a main(). */
#define SHALLOW_DEPTH 3

struct causes {
	bool by_trigger;
	struct table table;
	struct cause *last;
	int last_tid;
	uint64_t count, longest_ns;
	uint64_t lengths[STEPS];
};

struct causes *causes_new(bool by_trigger)
{
	struct causes *causes = xcalloc(1, sizeof(*causes));

	causes->by_trigger = by_trigger;
	return causes;
}

static void cause_free(void *item)
{
	struct cause *cause = item;

	free(cause->function);
	free(cause->caller);
	free(cause->peer);
	stack_release(&cause->example);
	free(cause);
}

void causes_free(struct causes *causes)
{
	table_release(&causes->table, cause_free);
	free(causes);
}

static void blame_function(struct cause *key, const struct stack *stack)
{
	size_t own = stack_own_frame(stack);

	key->function = (struct frame *)stack_python_frame(stack, 0);
	if (own < stack->depth && stack->frames[own] != key->function)
		key->caller = stack->frames[own];
}

/* Its frames are only borrowed. */
static struct cause blame(const struct causes *causes, const struct thread_event *pause,
			  const struct stack *blamed)
{
	struct cause key = { .idle = pause->idle };

	if (pause->kind == EVENT_GC || stack_marker(blamed, MARKER_COLLECTOR)) {
		key.kind = CAUSE_COLLECTOR;
		if (!causes->by_trigger)
			return key;
	} else {
		key.reason = pause->reason;
		key.kind = !key.reason		    ? CAUSE_COMPUTE
			   : key.reason == WAIT_GIL ? CAUSE_GIL
			   : pause->holder.tid	    ? CAUSE_LOCK
						    : CAUSE_WAIT;
	}
	/* It is no function's fault that the machine is busy. */
	if (!wait_is_imposed(key.reason))
		blame_function(&key, blamed);
	return key;
}

static bool same_or_absent(const struct frame *one, const struct frame *other)
{
	return one && other ? frame_same_function(one, other) : one == other;
}

static bool cause_matches(const void *item, const void *key)
{
	const struct cause *one = item, *other = key;

	return one->kind == other->kind && one->reason == other->reason &&
	       one->idle == other->idle && same_or_absent(one->function, other->function) &&
	       same_or_absent(one->caller, other->caller);
}

static uint64_t cause_hash(const struct cause *key)
{
	uint64_t hash = hash_text(key->function ? key->function->name : "", key->kind);

	return hash_text(key->caller ? key->caller->name : "", hash);
}

static struct cause *cause_for(struct causes *causes, struct cause key)
{
	for (;; key = (struct cause){ .kind = CAUSE_OVERFLOW }) {
		uint64_t hash = cause_hash(&key);
		struct cause *cause = table_find(&causes->table, hash, cause_matches, &key);

		if (cause)
			return cause;
		if (causes->table.count >= CAUSES_MAX && key.kind != CAUSE_OVERFLOW)
			continue;
		cause = xmemdup(&key, sizeof(key));
		cause->function = key.function ? frame_copy(key.function) : NULL;
		cause->caller = key.caller ? frame_copy(key.caller) : NULL;
		table_insert(&causes->table, hash, cause);
		return cause;
	}
}

static size_t logarithm(double value, double steps, size_t limit)
{
	return value < 1 ? 0 : MIN((size_t)(log2(value) * steps), limit - 1);
}

/* A loop that a lock has stalled shares the cause of the wait, which has come just before. */
static struct cause *cause_of(struct causes *causes, const struct thread_event *pause,
			      const struct stack *blamed)
{
	if (pause->kind == EVENT_STALL && pause->reason == WAIT_LOCK && pause->explained_ns &&
	    causes->last && causes->last->kind == CAUSE_LOCK && causes->last_tid == pause->tid)
		return causes->last;
	causes->last_tid = pause->tid;
	return causes->last = cause_for(causes, blame(causes, pause, blamed));
}

void causes_add(struct causes *causes, const struct thread_event *pause)
{
	const struct stack *blamed = pause->reason == WAIT_GIL || pause->holder.tid
					     ? &pause->holder.stack
					     : &pause->stack;
	struct cause *cause = cause_of(causes, pause, blamed);
	uint64_t length = pause->duration_ns;

	cause->lost_ns += length - pause->explained_ns;
	cause->stalls += pause->kind == EVENT_STALL;
	cause->busy |= !pause->may_be_idle;
	cause->deadlocked |= pause->deadlocked;
	if (length > cause->example_ns && (cause->kind != CAUSE_LOCK || pause->holder.tid)) {
		free(cause->peer);
		cause->peer = pause->peer ? xstrdup(pause->peer) : NULL;
		stack_release(&cause->example);
		cause->example = stack_copy(blamed->depth ? blamed : &pause->stack);
		cause->example_ns = length;
	}

	/* It is a pause that has been counted already, seen from the loop. */
	if (2 * pause->explained_ns > length && cause->count)
		return;
	cause->count++;
	cause->longest_ns = MAX(cause->longest_ns, length);
	cause->histogram[logarithm(length / CAUSE_UNIT_NS, 1, CAUSE_BUCKETS)]++;
	causes->count++;
	causes->longest_ns = MAX(causes->longest_ns, length);
	causes->lengths[logarithm(length, STEPS_PER_DOUBLING, STEPS)]++;
}

/* A deadlock will go on losing time for ever. */
static int by_time_lost(const void *a, const void *b)
{
	const struct cause *one = *(const struct cause **)a, *other = *(const struct cause **)b;

	return other->deadlocked - one->deadlocked
		       ?: (one->lost_ns < other->lost_ns) - (one->lost_ns > other->lost_ns);
}

/* A function that waits while it holds a lock is one fault, unless few ever want that lock. */
static bool is_part_of_a_lock(const struct causes *causes, const struct cause *cause)
{
	struct cause key = { CAUSE_LOCK, WAIT_LOCK, .function = cause->function,
			     .caller = cause->caller };
	const struct cause *lock =
		table_find(&causes->table, cause_hash(&key), cause_matches, &key);

	return cause->kind == CAUSE_WAIT && !cause->idle && lock &&
	       cause->lost_ns <= 2 * lock->lost_ns;
}

cause_list causes_rank(const struct causes *causes)
{
	const struct cause *cause;
	cause_list ranked = { 0 };

	table_for_each(&causes->table, cause)
		if (!is_part_of_a_lock(causes, cause))
			vec_push(&ranked, cause);
	vec_sort(&ranked, by_time_lost);
	return ranked;
}

uint64_t causes_count(const struct causes *causes)
{
	return causes->count;
}

uint64_t causes_percentile(const struct causes *causes, double share)
{
	uint64_t rank = MAX(ceil(share * causes->count), 1), seen = 0;

	for (size_t step = 0; rank < causes->count && step < STEPS; step++)
		if ((seen += causes->lengths[step]) >= rank)
			return MIN(exp2((step + 0.5) / STEPS_PER_DOUBLING), causes->longest_ns);
	return causes->longest_ns;
}

bool cause_is_idle(const struct causes *causes, const struct cause *cause, uint64_t run_ns)
{
	struct cause twin = *cause;

	twin.idle = true;
	if (cause->idle || cause->busy)
		return cause->idle;
	if (table_find(&causes->table, cause_hash(&twin), cause_matches, &twin))
		return true;
	if (cause->reason != WAIT_SLEEP && cause->reason != WAIT_CHILD &&
	    cause->reason != WAIT_OTHER)
		return false;
	return 2 * cause->lost_ns >= run_ns &&
	       (stack_call_depth(&cause->example) <= SHALLOW_DEPTH || cause->count > 2 ||
		10 * cause->lost_ns >= 9 * run_ns);
}
