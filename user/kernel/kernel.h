/* Our side of the kernel: the maps that all programs share, the ring, and the process hooks. */
#pragma once

#include "base/error.h"
#include "binary/key.h"
#include "bpf/abi.h"
#include "kernel/btf.h"
#include "target/proc.h"

struct bpf_object;
struct bpf_object_skeleton;

struct kernel_options {
	struct settings settings; /* but for the namespace and the ring, which are filled in */
	int cgroup_fd;		  /* for SCOPE_CGROUP */
	unsigned int rate;	  /* to size the ring by */

	/* Gets each record of the ring, in order. It starts with an enum record_kind. */
	void (*receive)(void *context, const void *record, size_t size);
	void *context;
};

/* Nothing is pinned: however pybpf ends, the kernel is left as it was. */
struct kernel *kernel_open(const struct kernel_options *options, struct error *error);
void kernel_close(struct kernel *kernel);

/* Where thread_list.c keeps the one that is open. */
struct thread_lister **kernel_thread_lister(struct kernel *kernel);

/* Opens the skeleton of this type, with only the walkers that the settings call for; or NULL. */
#define kernel_open_programs(kernel, type) kernel_open_programs_for(kernel, type, true)
#define kernel_open_programs_for(kernel, type, pypy)                                               \
	({                                                                                         \
		struct type *opened_ = xcalloc(1, sizeof(*opened_));                               \
		if (type##__create_skeleton(opened_) ||                                            \
		    kernel_open_skeleton(kernel, opened_->skeleton, pypy)) {                       \
			type##__destroy(opened_);                                                  \
			opened_ = NULL;                                                            \
		}                                                                                  \
		opened_;                                                                           \
	})

int kernel_open_skeleton(const struct kernel *kernel, struct bpf_object_skeleton *skeleton,
			 bool pypy);

/* Gives an opened skeleton the settings and the shared maps, and loads it. */
#define kernel_load(kernel, opened, error)                                                         \
	((opened) ? kernel_load_skeleton(kernel, (opened)->skeleton,                               \
					 (struct settings *)&(opened)->rodata->settings, error)    \
		  : error_set(error, -ENOMEM, "cannot open the BPF programs: %m"))

int kernel_load_skeleton(struct kernel *kernel, struct bpf_object_skeleton *skeleton,
			 struct settings *settings, struct error *error);

/* The descriptor of a shared map. */
int kernel_map(const struct kernel *kernel, const char *name);
int kernel_cpu_count(const struct kernel *kernel);
const struct settings *kernel_settings(const struct kernel *kernel);

/* For the programs that are loaded from now on. The name and the descriptor are only borrowed. */
void kernel_share_map(struct kernel *kernel, const char *name, int fd);
void kernel_set_walk_options(struct kernel *kernel, uint32_t options);

/*
 * Maps the ring, which comes before any draining. Loading a program takes twice the kernel's BTF in
 * memory for a moment, so the peak is lower if this waits until the programs are loaded.
 */
int kernel_listen(struct kernel *kernel, struct error *error);

/* Readable when the kernel wants kernel_drain() to be called ahead of time. */
int kernel_wake_fd(const struct kernel *kernel);
void kernel_drain(struct kernel *kernel);

/* Added up over the CPUs. */
void kernel_counters(const struct kernel *kernel, struct counters *sum);

/* Gives a file the key that the programs find in its mappings. */
struct key_source kernel_key_source(struct kernel *kernel);

void kernel_put_binary(struct kernel *kernel, const struct binary_key *key,
		       const struct binary *binary);

/* NULL takes one back. */
void kernel_put_layout(struct kernel *kernel, uint32_t id, const struct layout *layout);
void kernel_put_task_layout(struct kernel *kernel, int pid, const struct task_layout *layout);

/* False if it was one already, or there is no room. */
bool kernel_add_member(struct kernel *kernel, int pid);
void kernel_list_members(const struct kernel *kernel, pid_list *pids);

bool kernel_get_process(const struct kernel *kernel, int pid, struct process_state *state);
bool kernel_put_process(struct kernel *kernel, int pid, const struct process_state *state);
void kernel_drop_process(struct kernel *kernel, int pid);
