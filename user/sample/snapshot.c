#include "sample/snapshot.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "sample/refusal.h"
#include "snapshot.skel.h"

#define THREADS_PER_READ 512

struct census {
	struct snapshot_bpf *programs;
};

struct census *census_open(struct kernel *kernel, struct error *error)
{
	struct census *census;
	int err;

	if (!btf_is_built_in()) {
		error_format(
			error,
			"listing threads takes a kernel with BTF of its own: --btf cannot stand in\n"
			"Boot one built with CONFIG_DEBUG_INFO_BTF=y, or use `pybpf record` here.");
		return NULL;
	}
	census = xcalloc(1, sizeof(*census));
	census->programs = snapshot_bpf__open();
	err = kernel_load(kernel, census->programs, error);
	if (!err) {
		err = snapshot_bpf__attach(census->programs);
		if (!err)
			return census;
		refusal_explain(err, "list threads", error);
	}
	census_close(census);
	return NULL;
}

void census_close(struct census *census)
{
	if (!census)
		return;
	snapshot_bpf__destroy(census->programs);
	free(census);
}

static int by_tid(const void *a, const void *b)
{
	return (int)((const struct raw_thread *)a)->tid - (int)((const struct raw_thread *)b)->tid;
}

int census_take(struct census *census, raw_thread_list *threads, struct error *error)
{
	const size_t size = sizeof(*threads->items);
	int fd = bpf_iter_create(bpf_link__fd(census->programs->links.pybpf_threads));
	ssize_t got;

	if (fd < 0)
		return refusal_explain(fd, "list threads", error);
	threads->count = 0;
	do {
		vec_reserve(threads, threads->count + THREADS_PER_READ);
		got = read(fd, threads->items + threads->count, THREADS_PER_READ * size);
		if (got > 0)
			threads->count += got / size;
		/* EAGAIN: the kernel has been through a great many tasks without a word. */
	} while (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)));
	if (got < 0)
		got = refusal_explain(-errno, "list threads", error);
	close(fd);
	vec_sort(threads, by_tid);
	return got;
}

const struct raw_thread *census_find(const raw_thread_list *threads, int tid)
{
	struct raw_thread key = { .tid = tid };

	return threads->count ? bsearch(&key, threads->items, threads->count, sizeof(key), by_tid)
			      : NULL;
}
