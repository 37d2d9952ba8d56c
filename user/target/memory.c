#include "target/memory.h"

#include <errno.h>
#include <sys/uio.h>

#include "target/proc.h"

static int thread_read(int tid, uint64_t address, void *to, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)address, size };
	ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);

	if (got < 0)
		return -errno;
	return (size_t)got == size ? 0 : -EFAULT;
}

/* Once the main thread has exited, the memory answers only to the id of another. */
static int process_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	int err = thread_read(memory->pid, address, to, size);
	pid_list tids = { 0 };

	if (err != -ESRCH)
		return err;
	proc_list_threads(memory->pid, &tids);
	for (size_t at = 0; at < tids.count && err == -ESRCH; at++)
		err = thread_read(tids.items[at], address, to, size);
	vec_release(&tids);
	return err;
}

struct memory memory_of_process(int pid)
{
	return (struct memory){ .read = process_read, .pid = pid };
}

uint64_t memory_word(const struct memory *memory, uint64_t address)
{
	uint64_t word;

	return memory_read(memory, address, &word, sizeof(word)) ? 0 : word;
}
