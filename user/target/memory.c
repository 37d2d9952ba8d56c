#include "target/memory.h"

#include <errno.h>
#include <sys/uio.h>

static int process_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)address, size };
	ssize_t got = process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);

	if (got < 0)
		return -errno;
	return (size_t)got == size ? 0 : -EFAULT;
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
