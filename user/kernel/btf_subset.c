#include "kernel/btf_subset.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "base/vec.h"

/* Of each type in any of our programs, without its flavor; sorted. */
static const char *const names[] = {
#include "type_names.inc"
};

struct subset {
	const struct btf *whole;
	uint32_t *ids;	       /* in the subset, by the id in the whole; 0 if it is not in it */
	VEC(uint32_t) members; /* the reverse, from id 1 */
};

static int by_name(const void *name, const void *item)
{
	return strcmp(name, *(const char *const *)item);
}

static bool is_named_by_a_program(const struct btf *whole, const struct btf_type *type)
{
	return (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)) &&
	       bsearch(btf__name_by_offset(whole, type->name_off), names, ARRAY_SIZE(names),
		       sizeof(*names), by_name);
}

static uint32_t subset_add(struct subset *subset, uint32_t id)
{
	if (!id || id >= btf__type_cnt(subset->whole))
		return 0;
	if (!subset->ids[id]) {
		vec_push(&subset->members, id);
		subset->ids[id] = subset->members.count;
	}
	return subset->ids[id];
}

/* Adds what a copy refers to. A relocation never follows a pointer, so each points to void. */
static void subset_renumber(struct subset *subset, struct btf_type *type)
{
	if (btf_is_composite(type)) {
		for (int at = 0; at < btf_vlen(type); at++)
			btf_members(type)[at].type = subset_add(subset, btf_members(type)[at].type);
	} else if (btf_is_array(type)) {
		btf_array(type)->type = subset_add(subset, btf_array(type)->type);
		btf_array(type)->index_type = subset_add(subset, btf_array(type)->index_type);
	} else if (btf_is_typedef(type) || btf_is_mod(type)) {
		type->type = subset_add(subset, type->type);
	} else if (btf_is_ptr(type)) {
		type->type = 0;
	}
}

static int subset_copy(const struct btf *whole, struct btf *copy)
{
	uint32_t count = btf__type_cnt(whole);
	struct subset subset = { .whole = whole, .ids = xcalloc(count, sizeof(*subset.ids)) };
	int id = 0;

	for (uint32_t at = 1; at < count; at++)
		if (is_named_by_a_program(whole, btf__type_by_id(whole, at)))
			subset_add(&subset, at);
	for (size_t at = 0; id >= 0 && at < subset.members.count; at++) {
		id = btf__add_type(copy, whole, btf__type_by_id(whole, subset.members.items[at]));
		if (id > 0)
			subset_renumber(&subset, (struct btf_type *)btf__type_by_id(copy, id));
	}
	vec_release(&subset.members);
	free(subset.ids);
	return MIN(id, 0);
}

static int save(const struct btf *types)
{
	uint32_t size;
	const void *bytes = btf__raw_data(types, &size);
	int fd = bytes ? memfd_create("btf", MFD_CLOEXEC) : -1;

	if (fd < 0)
		return -errno;
	if (write(fd, bytes, size) == size)
		return fd;
	close(fd);
	return -ENOSPC;
}

/* From Linux 6.16 the kernel's own can be mapped, which saves a copy of several megabytes. */
static struct btf *parse(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t size = lseek(fd, 0, SEEK_END);
	void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	struct btf *types = bytes == MAP_FAILED ? NULL : btf__new(bytes, size);

	if (bytes != MAP_FAILED)
		munmap(bytes, size);
	if (fd >= 0)
		close(fd);
	return types ?: btf__parse(path, NULL);
}

int btf_subset_open(const char *path, int *task_iterator)
{
	struct btf *whole = parse(path), *copy = whole ? btf__new_empty() : NULL;
	int result = copy ? subset_copy(whole, copy) ?: save(copy) : -errno;

	if (whole)
		*task_iterator = btf__find_by_name_kind(whole, "bpf_iter_task", BTF_KIND_FUNC);
	btf__free(copy);
	btf__free(whole);
	return result;
}
