/* What pybpf needs of a runtime. Nothing outside its own directory knows one by name. */
#pragma once

#include "base/budget.h"
#include "base/error.h"
#include "base/table.h"
#include "binary/image.h"
#include "bpf/abi.h"
#include "model/gc_record.h"
#include "model/native.h"
#include "model/thread_view.h"
#include "runtime/code.h"
#include "runtime/requests.h"
#include "runtime/tasks.h"
#include "target/memory.h"

/* One build of a runtime. Files that would give the same bytes here share one. */
struct interpreter {
	const struct runtime_ops *ops;
	char version[24];
	unsigned int traits;	 /* enum process_traits */
	char problem[160];	 /* why it cannot be read, or "" */
	uint64_t anchor;	 /* the link-time address of the runtime's state */
	uint64_t anchor_pointer; /* the same of its entry in the GOT, or 0 */
	uint64_t started;	 /* as in struct binary */
	struct layout layout;

	/* The runtime's own notes: plain bytes, with no pointers to memory that is freed. */
	uint64_t notes[160];
};

/* Where a runtime last found the names of its threads, and what that depends on. */
struct thread_registry {
	uint64_t address, owner, version;
};

/* An interpreter at work in a process. */
struct instance {
	struct process process;
	const struct interpreter *interpreter;
	struct memory memory;
	uint64_t anchor; /* where the runtime's state is in this process */
	uint32_t mount_namespace;
	char *program;		  /* the name of the file that it was started as */
	bool service_is_declared; /* see discover/service.h */
	struct table threads;	  /* see resolve/thread_labels.h */
	struct thread_registry thread_registry;
	void *runtime_state; /* the runtime's own, until its `release` */
};

struct runtime_thread {
	uint64_t state; /* as in struct thread_memo */
	uint64_t id;	/* as in raw_sample.thread_id */
};

typedef VEC(struct runtime_thread) runtime_thread_list;
typedef VEC(char *) path_list;
typedef VEC(uint64_t) flag_list;

/* A thread that sleeps on a futex. */
struct futex_wait {
	uint64_t thread_id, address;
	bool is_mutex;	    /* the futex is that of a Lock or an RLock */
	uint64_t holder_id; /* the thread that provably has it, or 0 */
};

#define EVAL_PARTS 2 /* a compiler may move the cold part of a function elsewhere */

struct runtime_ops {
	const char *name;
	const char *trampoline_prefix; /* optional: of their names in a perf map */

	/* Fills in a zeroed interpreter if the file holds this runtime, even one with a problem. */
	bool (*recognise)(const struct elf_file *file, struct interpreter *interpreter);

	/* Whether the file holds this runtime. Sets the link-time addresses of its eval loop. */
	bool (*find_eval)(const struct image *image, struct address_range parts[EVAL_PARTS]);

	/* Optional: whether a process's memory bears out what the file said. */
	int (*check)(const struct instance *instance, struct error *error);

	/* Makes sense of a RECORD_CODE with `size` bytes of data. NULL if nothing can be named. */
	struct code *(*decode)(struct instance *instance, const struct raw_code *raw, size_t size);

	/* If its walker emits CODE_LEASED: what has become of that code. */
	enum code_fate (*code_fate)(const struct instance *instance,
				    const struct code_identity *identity);

	/* If its walker emits WORD_PRIVATE: the common word that stands for one. */
	uint64_t (*translate)(struct instance *instance, const struct raw_sample *sample,
			      uint64_t word);

	/* Optional: frees the `runtime_state`, which may be NULL. */
	void (*release)(struct instance *instance);

	/* Optional: what the program calls the thread with this thread_id, for free(). */
	char *(*thread_name)(struct instance *instance, uint64_t thread_id);

	/* Optional: adds the threads that it knows. -ELOOP if their list is cyclic. */
	int (*threads)(const struct instance *instance, runtime_thread_list *threads);

	/* Optional: the variables of the frame at a WORD_ADDRESS, for local_list_free(). */
	local_list *(*locals)(const struct instance *instance, uint64_t frame);

	/* Optional: adds the entries of sys.path, each for free(). */
	void (*import_roots)(const struct instance *instance, path_list *roots);

	/* Optional: the script or module that it runs, printable and for free(); or NULL. */
	char *(*main_name)(const struct instance *instance);

	/* Optional: a variable of its own copy of the environment, raw and for free(); or NULL. */
	char *(*variable)(const struct instance *instance, const char *name);

	/* With layout.asyncio: fills in the offsets for this process. True if it exports them. */
	bool (*task_layout)(const struct instance *instance, struct task_layout *layout);

	/* Optional: fills in an empty list. -ENOENT if nothing makes tasks; -ESRCH if it ends. */
	int (*tasks)(const struct instance *instance, const struct task_query *query,
		     struct task_list *list);

	/* Optional. */
	const struct request_ops *requests;

	/* Optional: fills in a zeroed report, whose ranges are the caller's to release. */
	void (*jit)(const struct instance *instance, struct jit_report *report);

	/* With layout.latency.gil_size: the GIL of the process that the address lies in, or 0. */
	uint64_t (*gil_at)(const struct instance *instance, uint64_t address);

	/* Optional: fills in what each of these waits is for. */
	void (*locks)(const struct instance *instance, struct futex_wait *waits, size_t count);

	/* Optional: adds the address of an int for each collector, which is 1 while that runs. */
	void (*gc_flags)(const struct instance *instance, flag_list *flags);

	/* Optional: adds what the runtime has noted of its collections. No record is torn. */
	int (*gc_stats)(const struct instance *instance, bool all_interpreters,
			gc_record_list *records, struct error *error);
};

/* These ask each runtime in turn. */
bool runtime_recognise(const struct elf_file *file, struct interpreter *interpreter);
bool runtime_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS]);

/* Brings process.jit up to date. */
static inline void instance_read_jit(struct instance *instance)
{
	vec_release(&instance->process.jit.ranges);
	instance->process.jit = (struct jit_report){ 0 };
	if (instance->interpreter->ops->jit && !instance->process.problem)
		instance->interpreter->ops->jit(instance, &instance->process.jit);
}
