#include "kernel/unwind.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/unwind.h"
#include "kernel/refusal.h"

#define SLAB_ROWS (1 << 19)
#define ROWS_MAX (UNWIND_SLABS / 2 * SLAB_ROWS - SLAB_ROWS)
#define PENDING_MAX 256

struct unwind_maps {
	int tables, memos, slabs;
	size_t libraries, rows;

	/* Slabs are numbered round and round, so that a table that the kernel still holds from
	 * before a clearing leads to no rows, and not to those of another file. */
	uint32_t oldest, next;
	VEC(int) held; /* the descriptors of those from `oldest` up to `next` */
	uint32_t used, capacity;
};

static int slab_create(uint32_t rows)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE);

	/* An array pads each value to whole words, so the rows go in pairs. */
	_Static_assert(2 * sizeof(struct unwind_row) % 8 == 0, "");
	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "unwind_rows", sizeof(__u32),
			      2 * sizeof(struct unwind_row), (rows + 1) / 2, &options);
}

static int slabs_create(void)
{
	int model = slab_create(1), fd;
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = model);

	if (model < 0)
		return model;
	fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "unwind_slabs", sizeof(__u32),
			    sizeof(__u32), UNWIND_SLABS, &options);
	close(model);
	return fd;
}

/* This waits for the kernel's programs to finish, which is why files do not get one each. */
static int slab_add(struct unwind_maps *maps, uint32_t rows)
{
	uint32_t number = maps->next % UNWIND_SLABS, capacity = MAX(rows, SLAB_ROWS);
	int fd = slab_create(capacity);
	int err = fd < 0 ? fd : bpf_map_update_elem(maps->slabs, &number, &fd, BPF_ANY);

	if (err) {
		if (fd >= 0)
			close(fd);
		return err;
	}
	vec_push(&maps->held, fd);
	maps->next++;
	maps->used = 0;
	maps->capacity = capacity;
	maps->rows += capacity;
	return 0;
}

struct unwind_maps *unwind_maps_open(struct kernel *kernel, struct error *error)
{
	struct unwind_maps *maps = xcalloc(1, sizeof(*maps));
	int err;

	maps->tables =
		bpf_map_create(BPF_MAP_TYPE_HASH, "unwind_tables", sizeof(struct binary_key),
			       sizeof(struct unwind_table), LIBRARIES_MAX + PENDING_MAX, NULL);
	maps->memos = bpf_map_create(BPF_MAP_TYPE_ARRAY, "unwind_memos", sizeof(__u32),
				     sizeof(struct unwind_memo),
				     kernel_cpu_count(kernel) * UNWIND_MEMOS, NULL);
	maps->slabs = slabs_create();
	err = MIN(MIN(maps->tables, maps->memos), MIN(maps->slabs, 0)) ?: slab_add(maps, 0);
	if (err) {
		refusal_explain(err, "make room for unwind tables", error);
		unwind_maps_close(maps);
		return NULL;
	}
	kernel_share_map(kernel, "unwind_tables", maps->tables);
	kernel_share_map(kernel, "unwind_memos", maps->memos);
	kernel_share_map(kernel, "unwind_slabs", maps->slabs);
	return maps;
}

static void slabs_close(struct unwind_maps *maps)
{
	vec_for_each(&maps->held, fd)
		close(*fd);
	vec_release(&maps->held);
}

void unwind_maps_close(struct unwind_maps *maps)
{
	if (!maps)
		return;
	for (int i = 0; i < 3; i++) {
		int fd = (int[]){ maps->tables, maps->memos, maps->slabs }[i];

		if (fd >= 0)
			close(fd);
	}
	slabs_close(maps);
	free(maps);
}

static int slab_append(struct unwind_maps *maps, const row_list *rows, struct unwind_table *table)
{
	size_t end = maps->used + rows->count + UNWIND_BUCKETS(rows->count);
	struct unwind_row *slab = mmap(NULL, end * sizeof(*slab), PROT_WRITE, MAP_SHARED,
				       maps->held.items[maps->held.count - 1], 0);

	_Static_assert(sizeof(struct unwind_bucket) == sizeof(*slab), "");
	if (slab == MAP_FAILED)
		return -errno;
	memcpy(slab + maps->used, rows->items, rows->count * sizeof(*slab));
	table->bucket_log = unwind_index(rows, (void *)(slab + maps->used + rows->count));
	munmap(slab, end * sizeof(*slab));
	maps->used = end;
	return 0;
}

int unwind_maps_put(struct unwind_maps *maps, const struct binary_key *key,
		    struct unwind_table table, const row_list *rows)
{
	size_t room = rows->count + UNWIND_BUCKETS(rows->count);
	int err = room > maps->capacity - maps->used ? slab_add(maps, room) : 0;

	table.slab = (maps->next - 1) % UNWIND_SLABS;
	table.first = maps->used;
	table.count = rows->count;
	if (!err && rows->count)
		err = slab_append(maps, rows, &table);
	maps->libraries++;
	return err ?: bpf_map_update_elem(maps->tables, key, &table, BPF_ANY);
}

void unwind_maps_alias(struct unwind_maps *maps, const struct binary_key *alias,
		       const struct binary_key *key)
{
	struct unwind_table table;

	maps->libraries++;
	if (bpf_map_lookup_elem(maps->tables, key, &table) ||
	    bpf_map_update_elem(maps->tables, alias, &table, BPF_ANY))
		unwind_maps_drop(maps, alias);
}

void unwind_maps_drop(struct unwind_maps *maps, const struct binary_key *key)
{
	bpf_map_delete_elem(maps->tables, key);
}

bool unwind_maps_are_full(const struct unwind_maps *maps)
{
	return maps->libraries >= LIBRARIES_MAX || maps->rows > ROWS_MAX;
}

void unwind_maps_clear(struct unwind_maps *maps)
{
	struct binary_key key;

	for (int left = LIBRARIES_MAX + PENDING_MAX;
	     left && !bpf_map_get_next_key(maps->tables, NULL, &key); left--)
		unwind_maps_drop(maps, &key);
	for (; maps->oldest != maps->next; maps->oldest++)
		bpf_map_delete_elem(maps->slabs, &(uint32_t){ maps->oldest % UNWIND_SLABS });
	slabs_close(maps);
	maps->libraries = maps->rows = maps->used = maps->capacity = 0;
}
