/*
 * Gathers what user space needs to put a native thread's sample under the Python line that it works
 * for: see user/source/pool.h.
 *
 * The call may be over long before the ring is drained, and a caller that is blocked gives no
 * samples. So a native thread's sample first surveys the Python threads, whose memory is its own.
 * Each one that has run since the last survey is walked, and sent as TRIGGER_CALLER. TRIGGER_SURVEY
 * then lists them all.
 */
#pragma once

#include "bpf/abi/pools.h"
#include "bpf/capture.h"
#include "bpf/pool_maps.h"
#include "vmlinux/pools.h"

#define SURVEY_INTERVAL_NS 1000000
#define POOL_IDLE_NS 1000000000 /* after this, Python threads no longer pay for the scan */

#define SCAN_WORDS 256
#define SCAN_CHUNK 32
#define SCAN_ADDRESSES_MAX 48
#define CODE_ADDRESS_MIN 0x10000
#define STACK_NEARBY 0x4000

/* A thread that has shown no Python so many times in a row is looked at in few surveys. */
#define NATIVE_MISSES 4
#define NATIVE_RECHECK 16

const volatile struct cpu_settings wanted = { .period_ns = 1 };

/* What one CPU is in the middle of. It is here because the walkers take most of the stack. */
struct survey {
	__u64 head, node, registers_offset;
	__u32 count, spoiled;
	__u64 callers[POOL_THREADS_MAX]; /* as WORD_CALLER */
	struct surveyed_thread blank;

	struct native_registers registers;
	__u32 scanned, found;
	__u64 chunk[SCAN_CHUNK];
	__u32 name[THREAD_NAME_SIZE / THREAD_NAME_WORD_SIZE];
};

MAP(surveys, PERCPU_ARRAY, 1, __u32, struct survey);

static __always_inline struct survey *survey_here(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&surveys, &zero);
}

static __always_inline __u64 current_code_pages(void)
{
	return BPF_CORE_READ(task_current(), mm, exec_vm);
}

WALK_ROUTINE(scan_step)
{
	struct survey *survey = survey_here();
	__u64 at, address;

	if (!survey)
		return STEP_DONE;
	at = survey->scanned++;
	if (!(at % SCAN_CHUNK) && !walk_read(walk, survey->chunk, sizeof(survey->chunk),
					     survey->registers.sp + at * sizeof(address)))
		return STEP_DONE;
	address = survey->chunk[at % SCAN_CHUNK];
#ifdef __TARGET_ARCH_arm64
	address &= (1ULL << settings.address_bits) - 1; /* a return address may be signed */
#endif
	if (address < CODE_ADDRESS_MIN || address >> settings.address_bits ||
	    address - survey->registers.sp < STACK_NEARBY)
		return STEP_AGAIN;
	walk_push(walk, WORD_SCANNED, address);
	return ++survey->found >= SCAN_ADDRESSES_MAX;
}

WALK_LOOP(scan_steps, scan_step, SCAN_WORDS)

/* Adds where the survey's registers are, and all on top of their stack that may be code. */
WALK_ROUTINE(scan_stack)
{
	struct survey *survey = survey_here();

	if (!survey)
		return 0;
	walk->sample.flags |= SAMPLE_SCANNED;
	walk_push(walk, WORD_CODE_PAGES, current_code_pages());
	walk_push(walk, WORD_SCANNED, survey->registers.pc);
	if (survey->registers.link)
		walk_push(walk, WORD_SCANNED, survey->registers.link);
	survey->scanned = survey->found = 0;
	scan_steps(walk);
	return 0;
}

/* Returns its count of switches plus 1, or 0 while it is on a CPU. */
static __always_inline __u64 task_parked(struct task_struct *task)
{
	struct task_struct___iterated *scheduled = (void *)task;

	if (bpf_core_field_exists(scheduled->on_cpu) &&
	    BPF_CORE_READ_BITFIELD_PROBED(scheduled, on_cpu))
		return 0;
	return BPF_CORE_READ(scheduled, nvcsw) + BPF_CORE_READ(scheduled, nivcsw) + 1;
}

static __always_inline struct task_struct *survey_task(const struct survey *survey)
{
	return (void *)survey->node -
	       bpf_core_field_offset(((struct task_struct___threads *)0)->thread_node);
}

/* Moves on to the next thread, and returns its tid; 0 if it is to be passed over; -1 at the end. */
WALK_ROUTINE(survey_advance)
{
	struct survey *survey = survey_here();
	struct list_head___threads *node;
	struct task_struct *task;

	if (!survey)
		return -1;
	node = (void *)survey->node;
	survey->node = (__u64)BPF_CORE_READ(node, next);
	if (survey->node == survey->head || !survey->node)
		return -1;
	task = survey_task(survey);
	if (task == task_current() || BPF_CORE_READ(task, flags) & PF_EXITING)
		return 0;
	return task_tid(task);
}

WALK_ROUTINE(survey_aim)
{
	struct survey *survey = survey_here();
	struct task_struct *task;

	if (!survey)
		return 0;
	task = survey_task(survey);
	registers_read(BPF_CORE_READ(task, stack) + survey->registers_offset, &survey->registers);
	walk->thread_pointer = task_thread_pointer(task);
	walk->pc = survey->registers.pc;
	walk->sp = survey->registers.sp;
	return 0;
}

/* Its count is 0, as it stands for no time. */
WALK_ROUTINE(survey_send)
{
	__u64 size = walk_sample_size(walk);

	walk->sample.count = 0;
	bounded(size);
	return size <= sizeof(walk->sample) &&
	       ring_send(&walk->sample, size, walk->sample.flags & SAMPLE_POOL_CHANGED);
}

static __always_inline void survey_walk(struct walk *walk, struct survey *survey,
					struct surveyed_thread *thread, __u32 tid)
{
	thread->switches = task_parked(survey_task(survey));
	walk_begin(walk, walk->sample.pid, tid, walk->sample.time_ns);
	walk->sample.trigger = TRIGGER_CALLER;
	walk->thread = thread->memo;
	survey_aim(walk);
	walk_runtime(walk);
	thread->memo = walk->thread;
	thread->python = walk->loss != LOSS_NO_FRAMES;
	if (!thread->python)
		return;
	if (walk->loss)
		walk->sample.length = 0;
	else if (thread->switches)
		scan_stack(walk);

	/* The registers and the stack of a thread that has run meanwhile do not belong together. */
	if (thread->switches && thread->switches == task_parked(survey_task(survey)))
		walk->sample.flags |= SAMPLE_PARKED;
	if (!survey_send(walk)) {
		thread->switches = 0;
		survey->spoiled = true;
	}
}

WALK_ROUTINE(survey_step)
{
	struct survey *survey = survey_here();
	struct surveyed_thread *thread;
	int tid = survey_advance(walk);

	if (!survey || tid <= 0)
		return tid != 0;
	thread = bpf_map_lookup_elem(&surveyed, &tid);
	if (!thread || thread->memo.instance != walk->instance) {
		survey->blank.memo.instance = walk->instance;
		bpf_map_update_elem(&surveyed, &tid, &survey->blank, BPF_ANY);
		thread = bpf_map_lookup_elem(&surveyed, &tid);
	}
	if (!thread) {
		survey->spoiled = true;
		return STEP_DONE;
	}
	if (thread->memo.misses >= NATIVE_MISSES && (__u32)tid != walk->sample.pid &&
	    ++thread->skipped % NATIVE_RECHECK)
		return STEP_AGAIN;
	if (!thread->switches || thread->switches != task_parked(survey_task(survey)))
		survey_walk(walk, survey, thread, tid);
	if (thread->python)
		survey->callers[survey->count++ % POOL_THREADS_MAX] = WORD(WORD_CALLER, tid);
	return STEP_AGAIN;
}

/* Returns whether there is to be one. */
WALK_ROUTINE(survey_begin)
{
	struct signal_struct___threads *signal = (void *)BPF_CORE_READ(task_current(), signal);
	struct survey *survey = survey_here();

	if (!survey)
		return false;
	survey->head = survey->node = (__u64)signal + bpf_core_field_offset(signal->thread_head);
	survey->count = 0;
	survey->spoiled = BPF_CORE_READ(signal, nr_threads) >= POOL_THREADS_MAX;

	/* Each thread's lie at the same place in its stack. The store makes a number of a pointer.
	 */
	*(volatile __u64 *)&survey->registers_offset = (__u64)current_saved_registers();
	survey->registers_offset = *(volatile __u64 *)&survey->registers_offset -
				   (__u64)BPF_CORE_READ(task_current(), stack);
	return !survey->spoiled;
}

/* A survey that missed a thread lists none, so that no other is taken for the only caller. */
WALK_ROUTINE(survey_end)
{
	struct pool now = { walk->sample.time_ns, current_code_pages() };
	__u32 pid = walk->sample.pid;
	struct pool *pool = bpf_map_lookup_elem(&pools, &pid);
	struct survey *survey = survey_here();
	__u64 count;

	if (!survey)
		return 0;
	walk_begin(walk, pid, current_tid(), now.surveyed_ns);
	walk->sample.trigger = TRIGGER_SURVEY;
	count = survey->spoiled ? 0 : survey->count;
	bounded(count);
	if (count <= POOL_THREADS_MAX &&
	    !bpf_probe_read_kernel(walk->sample.words, count * sizeof(__u64), survey->callers))
		walk->sample.length = count;
	if (!pool || pool->code_pages != now.code_pages)
		walk->sample.flags |= SAMPLE_POOL_CHANGED;
	if (pool)
		*pool = now;
	else
		bpf_map_update_elem(&pools, &pid, &now, BPF_ANY);
	return survey_send(walk);
}

/* How long ago a native thread of this process last made a survey. */
static __always_inline __s64 pool_age(const struct walk *walk)
{
	const struct pool *pool = bpf_map_lookup_elem(&pools, &walk->sample.pid);

	return pool ? walk->sample.time_ns - pool->surveyed_ns : POOL_IDLE_NS;
}

/* Surveys the other threads, and leaves the current one's sample as it was: without frames. */
static __always_inline void pool_survey(struct walk *walk)
{
	__u32 count = walk->sample.count;

	if (survey_begin(walk)) {
		WALK_ROLLED for (int step = 0; step < POOL_THREADS_MAX; step++)
		{
			if (survey_step(walk))
				break;
		}
	}
	survey_end(walk);
	walk_begin(walk, walk->sample.pid, walk->sample.tid, walk->sample.time_ns);
	walk->sample.trigger = TRIGGER_CPU;
	walk->sample.count = count;
	walk->loss = LOSS_NO_FRAMES;
}

static __always_inline bool pool_is_worker(const struct walk *walk)
{
	bool only_native = !walk->loss && !walk->native.runtime_words;

	return walk->sample.tid != walk->sample.pid &&
	       (walk->loss == LOSS_NO_FRAMES || (walk_option(walk, WALK_NATIVE) && only_native));
}

/* Adds to the current thread's sample its scan, and a native thread's name. */
WALK_ROUTINE(pool_describe)
{
	struct survey *survey = survey_here();

	if (!survey)
		return 0;
	if (walk->sample.flags & SAMPLE_NO_PYTHON) {
		bpf_get_current_comm(survey->name, sizeof(survey->name));
		for (int at = 0; at < THREAD_NAME_SIZE / THREAD_NAME_WORD_SIZE; at++)
			walk_push(walk, WORD_THREAD_NAME, survey->name[at]);
	}
	registers_read(current_saved_registers(), &survey->registers);
	return scan_stack(walk);
}

/* Comes after capture_stack(). A thread's native frames, where asked for, are its own alone. */
static __always_inline void capture_pool(struct walk *walk)
{
	bool worker = pool_is_worker(walk), attributes = !walk_option(walk, WALK_NATIVE);
	__s64 age;

	if (!wanted.native_threads || (!worker && (walk->loss || !attributes)))
		return;
	age = pool_age(walk);
	if (!worker && age >= POOL_IDLE_NS)
		return;
	if (worker && attributes && age >= SURVEY_INTERVAL_NS)
		pool_survey(walk);
	if (worker) {
		if (walk->loss)
			walk->sample.length = 0;
		walk->loss = LOSS_NONE;
		walk->sample.flags |= SAMPLE_NO_PYTHON;
	}
	pool_describe(walk);
}
