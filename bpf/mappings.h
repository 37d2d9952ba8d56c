/*
 * Searches the current process's mappings for an interpreter that user space has seen before.
 *
 * bpf_find_vma() would serve, but it is missing before Linux 5.17, where even unreachable use of
 * its callback is refused. So this reads the kernel's own index, without its lock: a change under
 * our feet can spoil one search, and the change itself brings on the next.
 */
#pragma once

#include "bpf/task.h"
#include "bpf/walk/env.h"

#define MAPPINGS_MAX 4096
#define MAPLE_HEIGHT_MAX 8
#define MAPLE_NODE_MASK 0xffULL

/* Goes down one level of the maple tree toward `next`. True at a leaf, whose entry is a VMA. */
WALK_ROUTINE(maple_descend)
{
	struct mapping_search *search = &walk->search;
	__u64 node = search->entry & ~MAPLE_NODE_MASK, *pivots = search->pivots, slots;
	__u32 type = search->entry >> 3 & 0xf, count = 15, index;

	/* A global function is verified even where nothing calls it. */
	if (!bpf_core_field_exists(((struct mm_struct *)0)->mm_mt))
		return true;

	if (type == bpf_core_enum_value(enum maple_type, maple_arange_64)) {
		count = 9;
		slots = node + bpf_core_field_offset(((struct maple_arange_64 *)0)->slot);
	} else {
		slots = node + bpf_core_field_offset(((struct maple_range_64 *)0)->slot);
	}
	bpf_core_read(pivots, sizeof(search->pivots), &((struct maple_range_64 *)node)->pivot);

	/* A pivot is the last address of its slot. The last slot ends where the node does. */
	for (index = 0; index < 15 && index < count && pivots[index]; index++) {
		if (pivots[index] >= search->next) {
			search->last = pivots[index];
			break;
		}
	}
	bpf_probe_read_kernel(&search->entry, sizeof(search->entry), (void *)(slots + 8 * index));
	return type == bpf_core_enum_value(enum maple_type, maple_leaf_64);
}

/* Returns the VMA at the cursor, or NULL in a gap, and moves on. `next` is 0 after the last. */
static __always_inline struct vm_area_struct *mappings_advance(struct walk *walk)
{
	struct mapping_search *search = &walk->search;
	struct vm_area_struct *vma = (struct vm_area_struct *)search->next;

	if (!bpf_core_field_exists(((struct mm_struct *)0)->mm_mt)) {
		search->next = (__u64)BPF_CORE_READ((struct vm_area_struct___5_10 *)vma, vm_next);
		return vma;
	}
	search->entry = search->root;
	search->last = ~0ULL;
	for (int level = 0; level < MAPLE_HEIGHT_MAX; level++) {
		if (maple_descend(walk)) {
			search->next = search->last + 1;
			return (struct vm_area_struct *)search->entry;
		}
	}
	search->next = 0;
	search->unfamiliar = true;
	return NULL;
}

static __always_inline __u32 inode_modified(struct inode *inode)
{
	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec);
	if (bpf_core_field_exists(((struct inode___6_7 *)inode)->__i_mtime))
		return BPF_CORE_READ((struct inode___6_7 *)inode, __i_mtime.tv_sec);
	return BPF_CORE_READ((struct inode___5_10 *)inode, i_mtime.tv_sec);
}

static __always_inline bool mappings_examine(struct mapping_search *search,
					     struct vm_area_struct *vma)
{
	const struct binary *binary;
	struct binary_key key;
	struct inode *inode;

	if (!vma || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC) || !BPF_CORE_READ(vma, vm_file))
		return false;
	inode = BPF_CORE_READ(vma, vm_file, f_inode);
	key.size = BPF_CORE_READ(inode, i_size);
	key.inode = BPF_CORE_READ(inode, i_ino);
	key.modified = inode_modified(inode);

	binary = bpf_map_lookup_elem(&binaries, &key);
	if (!binary || binary->layout == LAYOUT_REFUSED) {
		search->unfamiliar = true;
		return false;
	}
	if (binary->layout == LAYOUT_NONE || binary->page != BPF_CORE_READ(vma, vm_pgoff))
		return false;
	search->found = *binary;
	search->found.anchor += BPF_CORE_READ(vma, vm_start);
	return true;
}

WALK_ROUTINE(mappings_step)
{
	return mappings_examine(&walk->search, mappings_advance(walk)) || !walk->search.next;
}

WALK_LOOP(mappings_steps, mappings_step, MAPPINGS_MAX)

/* Sets `found`, with the anchor as an address, and `unfamiliar` if user space should look. */
static __always_inline void mappings_search(struct walk *walk, struct mm_struct *mm)
{
	struct mapping_search *search = &walk->search;

	search->found.layout = LAYOUT_NONE;
	search->unfamiliar = false;
	if (bpf_core_field_exists(mm->mm_mt)) {
		search->root = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
		search->next = 1;
	} else {
		search->next = (__u64)BPF_CORE_READ((struct mm_struct___5_10 *)mm, mmap);
	}
	if (!mappings_steps(walk))
		search->unfamiliar = true;
}
