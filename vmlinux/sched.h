/* What the scheduler's hooks read of the kernel's types, besides that in kernel.h. */
#pragma once

#include "vmlinux/kernel.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_FROZEN 0x8000
#define PF_FROZEN 0x00010000 /* before there was that state */
#define JOBCTL_TRAP_FREEZE (1 << 23)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___sched {
	unsigned short i_mode;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct sched_info {
	unsigned long long run_delay;
};

struct cfs_rq {
	int throttle_count;
};

struct sched_entity {
	__u64 sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};

struct task_struct___sched {
	unsigned long jobctl;
	struct sched_entity se;
	unsigned int __state;
	unsigned long nvcsw, nivcsw;
	struct sched_info sched_info;
	struct files_struct *files;
};

struct task_struct___sched_5_10 {
	long state;
};

#pragma clang attribute pop
