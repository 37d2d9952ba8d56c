/*
 * The kernel's types, with only the members that we read. libbpf finds their real offsets in the
 * running kernel's BTF. A name with a ___suffix is the same type as other releases have it.
 */
#pragma once

#include <linux/types.h>

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define VM_EXEC 0x00000004

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
#include "vmlinux/x86.h"
#elif defined(__TARGET_ARCH_arm64)
#include "vmlinux/arm64.h"
#else
#error "pybpf does not support this architecture"
#endif

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	unsigned int val;
} kuid_t;

typedef struct {
	unsigned int val;
} kgid_t;

struct cred {
	kuid_t uid, euid;
	kgid_t gid, egid;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct mnt_namespace {
	struct ns_common ns;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct signal_struct {
	atomic_t live;
};

struct timespec64 {
	long long tv_sec;
};

struct super_block {
	unsigned int s_dev;
};

struct inode {
	struct super_block *i_sb;
	unsigned int i_generation;
	unsigned long i_ino;
	long long i_size;
	long long i_mtime_sec;
};

struct inode___6_7 {
	struct timespec64 __i_mtime;
};

struct inode___5_10 {
	struct timespec64 i_mtime;
};

struct file {
	struct inode *f_inode;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct file *vm_file;
};

struct maple_tree {
	void *ma_root;
};

struct maple_range_64 {
	unsigned long pivot[15];
	void *slot[16];
};

struct maple_arange_64 {
	unsigned long pivot[9];
	void *slot[10];
};

enum maple_type {
	maple_leaf_64 = 1,
	maple_arange_64 = 3,
};

struct mm_struct {
	struct maple_tree mm_mt;
	unsigned long exec_vm, start_stack, arg_start, arg_end, env_start, env_end;
};

struct vm_area_struct___5_10 {
	struct vm_area_struct *vm_next;
};

struct mm_struct___5_10 {
	struct vm_area_struct *mmap;
};

struct task_struct {
	unsigned int flags;
	void *stack;
	int pid, tgid;
	unsigned long nvcsw;
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	struct mm_struct *mm;
	const struct cred *cred;
	struct nsproxy *nsproxy;
	struct signal_struct *signal;
	struct thread_struct thread;
};

enum bpf_func_id___5_15 {
	BPF_FUNC_task_pt_regs___5_15 = 175,
};

#pragma clang attribute pop
