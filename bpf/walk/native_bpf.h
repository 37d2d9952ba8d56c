/*
 * The unwinder's lookups in the kernel.
 *
 * An address leads to its file through the kernel's own index of mappings, so user space keeps no
 * copy that dlopen(), dlclose() or fork() could overtake. It only hears of each new file, once.
 */
#pragma once

#include "bpf/mappings.h"
#include "vmlinux/native.h"

/* User space puts larger ones in the place of these when it wants native frames. */
MAP(unwind_tables, HASH, 1, struct binary_key, struct unwind_table);
MAP(unwind_memos, ARRAY, 1, __u32, struct unwind_memo);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, 2 * sizeof(struct unwind_row));
		});
} unwind_slabs SEC(".maps");

/* Changes whenever a mapping may have gone. Linux 6.1 to 6.3 have nothing that tells. */
static __always_inline __u64 mappings_version(struct walk *walk, void *mm)
{
	if (bpf_core_field_exists(((struct mm_struct___6_14 *)mm)->mm_lock_seq.sequence))
		return TYPED_READ((struct mm_struct___6_14 *)mm, mm_lock_seq.sequence);
	if (bpf_core_field_exists(((struct mm_struct___6_4 *)mm)->mm_lock_seq))
		return TYPED_READ((struct mm_struct___6_4 *)mm, mm_lock_seq);
	if (bpf_core_field_exists(((struct mm_struct___tree *)mm)->vmacache_seqnum))
		return TYPED_READ((struct mm_struct___tree *)mm, vmacache_seqnum);
	return walk->sample.time_ns;
}

/* An empty entry stands for the file until user space has answered. */
static __always_inline void region_find_table(struct walk *walk, struct inode *inode)
{
	struct raw_library *record = &walk->native.request;
	struct region *region = &walk->native.region;
	const struct unwind_table *table;

	record->kind = RECORD_LIBRARY;
	record->tid = walk->sample.tid;
	record->address = walk->native.address;
	if (inode)
		inode_key(inode, &record->key);
	else
		__builtin_memset(&record->key, 0, sizeof(record->key));
	region->kind = REGION_FILE;
	table = bpf_map_lookup_elem(&unwind_tables, &record->key);
	if (table)
		region->table = *table;
	else if (!bpf_map_update_elem(&unwind_tables, &record->key, &region->table, BPF_NOEXIST) &&
		 !ring_send(record, sizeof(*record), true))
		bpf_map_delete_elem(&unwind_tables, &record->key);
}

static __always_inline void region_read(struct walk *walk)
{
	struct mm_struct *mm = BPF_CORE_READ(task_current(), mm);
	struct native_walk *native = &walk->native;
	struct vm_area_struct *vma = mapping_at(walk, mm, native->address);
	struct region *region = &native->region;
	struct file *file;

	__builtin_memset(region, 0, sizeof(*region));
	region->start = BPF_CORE_READ(vma, vm_start);
	region->size = BPF_CORE_READ(vma, vm_end) - region->start;
	if (native->address - region->start >= region->size)
		region->size = 0;
	if (!region->size || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC))
		return;

	region->kind = REGION_GENERATED;
	file = BPF_CORE_READ(vma, vm_file);
	if (file)
		region->offset = BPF_CORE_READ(vma, vm_pgoff) * task_page_size();
	if (file ||
	    region->start == (__u64)BPF_CORE_READ((struct mm_struct___vdso *)mm, context.vdso))
		region_find_table(walk, file ? BPF_CORE_READ(file, f_inode) : NULL);
}

WALK_ROUTINE(native_find_region)
{
	struct native_walk *native = &walk->native;

#pragma nounroll
	for (__u32 at = 0; at < REGIONS_MAX && at < native->regions_used; at++)
		if (native->address - native->regions[at].start < native->regions[at].size) {
			native->region = native->regions[at];
			return 0;
		}
	region_read(walk);
	if (native->region.kind != REGION_FILE || native->region.table.library)
		native->regions[native->regions_used++ % REGIONS_MAX] = native->region;
	return 0;
}

static __always_inline const struct unwind_row *slab_row(struct walk *walk, __u32 index)
{
	__u32 number = walk->native.region.table.slab;
	void *slab = bpf_map_lookup_elem(&unwind_slabs, &number);
	const struct unwind_row *pair =
		slab ? bpf_map_lookup_elem(slab, &(__u32){ index / 2 }) : NULL;

	return pair ? pair + index % 2 : NULL;
}

/* Halves the rows in question, and keeps the last that starts at or before the offset. */
WALK_ROUTINE(native_bisect)
{
	struct native_walk *native = &walk->native;
	__u32 half = native->count / 2;
	const struct unwind_row *row = native->count ? slab_row(walk, native->first + half) : NULL;

	if (!row)
		return STEP_DONE;
	if (row->offset <= native->offset) {
		native->row = *row;
		native->first += half + 1;
		native->count -= half + 1;
	} else {
		native->count = half;
	}
	return STEP_AGAIN;
}

WALK_ROUTINE(native_search_row)
{
	struct native_walk *native = &walk->native;
	const struct unwind_table *table = &native->region.table;
	__u64 at = (__u64)native->offset >> table->bucket_log;
	__u64 last = UNWIND_BUCKETS(table->count) - 1;
	const struct unwind_bucket *bucket =
		(const void *)slab_row(walk, table->first + table->count + (at < last ? at : last));

	if (!bucket)
		return 0;
	native->first = table->first + bucket->first;
	native->count = bucket->count;
#pragma nounroll
	for (int step = 0; step <= UNWIND_ROWS_LOG; step++)
		if (native_bisect(walk))
			break;
	return 0;
}

static __always_inline void native_find_row(struct walk *walk)
{
	struct native_walk *native = &walk->native;
	__u64 place = PLACE(native->region.table.library, native->offset);
	__u32 index = walk->cpu * UNWIND_MEMOS + walk_mix(0, place) % UNWIND_MEMOS;
	struct unwind_memo *memo = bpf_map_lookup_elem(&unwind_memos, &index);

	if (!memo)
		return;
	if (memo->place != place) {
		native_search_row(walk);
		*memo = (struct unwind_memo){ place, native->row };
	}
	native->row = memo->row;
}
