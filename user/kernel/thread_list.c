#include "kernel/thread_list.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "kernel/refusal.h"
#include "thread_list.skel.h"

#define THREADS_PER_READ 512

struct thread_lister {
	struct thread_list_bpf *programs;
	struct thread_lister **shared;
	size_t users;
};

static struct thread_lister *lister_load(struct kernel *kernel, struct error *error)
{
	struct thread_lister *lister = xcalloc(1, sizeof(*lister));
	struct thread_list_bpf *programs = kernel_open_programs(kernel, thread_list_bpf);
	int err;

	lister->programs = programs;
	if (programs) {
		bpf_program__set_autoload(programs->progs.pybpf_threads, btf_is_built_in());
		bpf_program__set_autoload(programs->progs.pybpf_thread, !btf_is_built_in());
	}
	err = kernel_load(kernel, programs, error);
	if (!err) {
		err = thread_list_bpf__attach(programs);
		if (!err)
			return lister;
		refusal_explain(err, "list threads", error);
	}
	thread_list_bpf__destroy(programs);
	free(lister);
	return NULL;
}

/* All who need one share it, so that it is loaded once. */
struct thread_lister *thread_lister_open(struct kernel *kernel, struct error *error)
{
	struct thread_lister **shared = kernel_thread_lister(kernel);

	*shared = *shared ?: lister_load(kernel, error);
	if (*shared) {
		(*shared)->shared = shared;
		(*shared)->users++;
	}
	return *shared;
}

void thread_lister_close(struct thread_lister *lister)
{
	if (!lister || --lister->users)
		return;
	*lister->shared = NULL;
	thread_list_bpf__destroy(lister->programs);
	free(lister);
}

static int by_tid(const void *a, const void *b)
{
	return (int)((const struct raw_thread *)a)->tid - (int)((const struct raw_thread *)b)->tid;
}

static int iterate(const struct bpf_link *iterator, raw_thread_list *threads)
{
	const size_t size = sizeof(*threads->items);
	int fd = bpf_iter_create(bpf_link__fd(iterator)), err;
	ssize_t got;

	if (fd < 0)
		return fd;
	do {
		vec_reserve(threads, threads->count + THREADS_PER_READ);
		got = read(fd, threads->items + threads->count, THREADS_PER_READ * size);
		if (got > 0)
			threads->count += got / size;
		/* EAGAIN: the kernel has been through a great many tasks without a word. */
	} while (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)));
	err = got < 0 ? -errno : 0;
	close(fd);
	return err;
}

static int look_up(const struct thread_list_bpf *programs, const pid_list *pids,
		   raw_thread_list *threads)
{
	pid_list tids = { 0 };
	int err = 0;

	vec_for_each(pids, pid)
		proc_list_threads(*pid, &tids);
	for (size_t at = 0; !err && at < tids.count; at++) {
		uint64_t tid = tids.items[at];
		LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &tid, .ctx_size_in = sizeof(tid));

		err = bpf_prog_test_run_opts(bpf_program__fd(programs->progs.pybpf_thread), &run);
		if (!err && run.retval)
			vec_push(threads, programs->bss->found);
	}
	vec_release(&tids);
	return err;
}

int thread_lister_read(struct thread_lister *lister, const pid_list *pids, raw_thread_list *threads,
		       struct error *error)
{
	const struct bpf_link *iterator = lister->programs->links.pybpf_threads;
	int err;

	threads->count = 0;
	err = iterator ? iterate(iterator, threads) : look_up(lister->programs, pids, threads);
	vec_sort(threads, by_tid);
	return err ? refusal_explain(err, "list threads", error) : 0;
}

bool thread_lister_socket(struct thread_lister *lister, int tid, uint32_t fd,
			  struct raw_socket *socket)
{
	uint64_t arguments[] = { tid, fd };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	if (bpf_prog_test_run_opts(bpf_program__fd(lister->programs->progs.pybpf_socket), &run))
		return false;
	*socket = lister->programs->bss->described;
	return run.retval;
}

const struct raw_thread *thread_list_find(const raw_thread_list *threads, int tid)
{
	struct raw_thread key = { .tid = tid };

	return threads->count ? bsearch(&key, threads->items, threads->count, sizeof(key), by_tid)
			      : NULL;
}
