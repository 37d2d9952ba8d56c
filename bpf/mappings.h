/*
 * Searches the current process's mappings for an interpreter that user space has seen before.
 *
 * bpf_find_vma() would serve, but it is missing before Linux 5.17, where even unreachable use of
 * its callback is refused. So this reads the kernel's own index, without its lock: a change under
 * our feet can spoil one search, and the change itself brings on the next.
 */
#pragma once

#include "bpf/task.h"
#include "bpf/walk/claim.h"
#include "bpf/walk/env.h"
#include "vmlinux/native.h"

#define MAPPINGS_MAX 4096
#define MAPLE_HEIGHT_MAX 8
#define RB_HEIGHT_MAX 40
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

/* Goes down one level of the red-black tree. True at the end, where `entry` is the VMA or 0. */
WALK_ROUTINE(rb_descend)
{
	struct mapping_search *search = &walk->search;
	struct rb_node *node = (struct rb_node *)search->entry;
	struct vm_area_struct *vma;

	if (!node || bpf_core_field_exists(((struct mm_struct *)0)->mm_mt))
		return true;
	vma = (void *)node - bpf_core_field_offset(((struct vm_area_struct___tree *)0)->vm_rb);
	if (search->next < BPF_CORE_READ(vma, vm_start)) {
		search->entry = (__u64)BPF_CORE_READ(node, rb_left);
	} else if (search->next >= BPF_CORE_READ(vma, vm_end)) {
		search->entry = (__u64)BPF_CORE_READ(node, rb_right);
	} else {
		search->entry = (__u64)vma;
		return true;
	}
	return false;
}

static __always_inline struct vm_area_struct *mapping_at(struct walk *walk, struct mm_struct *mm,
							 __u64 address)
{
	struct mapping_search *search = &walk->search;

	search->next = address;
	if (bpf_core_field_exists(mm->mm_mt)) {
		search->root = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
		return mappings_advance(walk);
	}
	search->entry = (__u64)BPF_CORE_READ((struct mm_struct___tree *)mm, mm_rb.rb_node);
#pragma nounroll
	for (int level = 0; level < RB_HEIGHT_MAX; level++)
		if (rb_descend(walk))
			return (struct vm_area_struct *)search->entry;
	return NULL;
}

static __always_inline __s64 inode_modified(struct inode *inode)
{
	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec);
	if (bpf_core_field_exists(((struct inode___6_7 *)inode)->__i_mtime))
		return BPF_CORE_READ((struct inode___6_7 *)inode, __i_mtime.tv_sec);
	return BPF_CORE_READ((struct inode___5_10 *)inode, i_mtime.tv_sec);
}

static __always_inline void inode_key(struct inode *inode, struct binary_key *key)
{
	key->size = BPF_CORE_READ(inode, i_size);
	key->inode = BPF_CORE_READ(inode, i_ino);
	key->address = (__u64)inode;
	key->device = BPF_CORE_READ(inode, i_sb, s_dev);
	key->generation = BPF_CORE_READ(inode, i_generation);
	key->modified = inode_modified(inode);
}

static __always_inline __u64 claim_read(const void *process, __u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

/* True if there is no need to look further. */
static __always_inline bool mappings_examine(struct mapping_search *search,
					     struct vm_area_struct *vma)
{
	const struct binary *binary;
	enum claim claim;
	__u64 start, anchor;

	if (!vma || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC) || !BPF_CORE_READ(vma, vm_file))
		return false;
	inode_key(BPF_CORE_READ(vma, vm_file, f_inode), &search->key);
	binary = bpf_map_lookup_elem(&binaries, &search->key);
	if (!binary || binary->layout == LAYOUT_REFUSED) {
		search->unfamiliar = true;
		return false;
	}
	if (binary->layout == LAYOUT_NONE || binary->page != BPF_CORE_READ(vma, vm_pgoff))
		return false;
	start = BPF_CORE_READ(vma, vm_start);
	claim = binary_claim(binary, NULL, start, &anchor);
	if (claim_wins(claim, anchor, anchor == start + binary->anchor, search->claim,
		       search->anchor)) {
		search->claim = claim;
		search->layout = binary->layout;
		search->anchor = anchor;
	}
	return claim == CLAIM_RUNNING;
}

WALK_ROUTINE(mappings_step)
{
	return mappings_examine(&walk->search, mappings_advance(walk)) || !walk->search.next;
}

WALK_LOOP(mappings_steps, mappings_step, MAPPINGS_MAX)

/* Sets `claim`, with its `layout` and `anchor`, and `unfamiliar` if user space should look. */
static __always_inline void mappings_search(struct walk *walk, struct mm_struct *mm)
{
	struct mapping_search *search = &walk->search;

	search->claim = CLAIM_NONE;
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
