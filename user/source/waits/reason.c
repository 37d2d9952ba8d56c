#include "source/waits/reason.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "bpf/abi/syscalls.h"
#include "model/stack.h"
#include "target/proc.h"

#define FD_SET_WORDS 16

static enum wait_reason reason_of_file(unsigned int mode)
{
	if (S_ISSOCK(mode))
		return WAIT_NETWORK;
	return S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode) ? WAIT_DISK : WAIT_OTHER;
}

static enum wait_reason reason_of_syscall(const struct blocking_call *call)
{
	bool uninterruptible = call->flags & WAITED_UNINTERRUPTIBLY;

	switch (call->syscall) {
	case __NR_futex:
	case __NR_flock:
	case __NR_fcntl:
	case __NR_semop:
	case __NR_semtimedop:
		return WAIT_LOCK;
	case __NR_nanosleep:
	case __NR_clock_nanosleep:
		return WAIT_SLEEP;
	case __NR_wait4:
	case __NR_waitid:
	case __NR_clone:
	case __NR_clone3:
		return WAIT_CHILD;
	case __NR_accept:
	case __NR_accept4:
	case __NR_connect:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
		return WAIT_NETWORK;
	case __NR_read:
	case __NR_readv:
	case __NR_pread64:
	case __NR_write:
	case __NR_writev:
	case __NR_pwrite64:
	case __NR_sendfile:
		return reason_of_file(call->file_mode);
	case __NR_io_getevents:
		return WAIT_DISK;
	case __NR_mmap:
	case __NR_munmap:
	case __NR_mremap:
	case __NR_mprotect:
	case __NR_madvise:
	case __NR_brk:
		return WAIT_OTHER;
	default:
		/* What remains of the calls that no signal can interrupt is about files. */
		return uninterruptible ? WAIT_DISK : WAIT_OTHER;
	}
}

static enum wait_reason reason_in_kernel(const struct blocking_call *call)
{
	long syscall = call->syscall;

	if (call->flags & WAITED_FROZEN)
		return WAIT_FROZEN;
	if (call->flags & WAITED_FOR_GIL)
		return WAIT_GIL;
	if (call->flags & WAITED_STOPPED)
		return WAIT_OTHER;
	if (syscall < 0)
		return call->flags & WAITED_SINCE_BEFORE ? WAIT_RUN_QUEUE : WAIT_PAGE_FAULT;
	if (call->flags & WAITED_FOR_NO_FILE)
		return WAIT_SLEEP;
	if (syscall_is_poll(syscall) || (syscall_is_select(syscall) && call->file_mode))
		return reason_of_file(call->file_mode);
	if (syscall_is_epoll(syscall) || syscall_is_select(syscall))
		return WAIT_NETWORK;
	return IS_OLD_SYSCALL(syscall, vfork) ? WAIT_CHILD : reason_of_syscall(call);
}

static bool is_called_by(const struct stack *stack, size_t depth, const char *file,
			 const char *name)
{
	for (size_t skip = 0; skip < depth; skip++)
		if (frame_is(stack_python_frame(stack, skip), file, name))
			return true;
	return false;
}

enum wait_reason call_reason(const struct blocking_call *call, const struct stack *stack)
{
	enum wait_reason reason = reason_in_kernel(call);

	/* It reads the child's pipes, and with a timeout it waits in short sleeps. */
	if ((reason == WAIT_OTHER || reason == WAIT_SLEEP) && !(call->flags & WAITED_STOPPED) &&
	    is_called_by(stack, 2, "/subprocess.py", NULL))
		return WAIT_CHILD;
	return reason;
}

static unsigned int file_mode(int tid, uint64_t fd)
{
	char path[64];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/fd/%" PRIu64, tid, fd);
	return stat(path, &status) ? 0 : status.st_mode;
}

/* As select_only_file() in the kernel: the highest descriptor, if no other is to be read. */
static bool select_has_one_file(const struct instance *instance, uint32_t fd, uint64_t readable)
{
	for (uint32_t at = 0; readable && at < FD_SET_WORDS && at <= fd / 64; at++)
		if (memory_word(&instance->memory, readable + 8ULL * at) &
		    ~(at == fd / 64 ? 1ULL << fd % 64 : 0))
			return false;
	return true;
}

static bool call_find_file(const struct instance *instance, const uint64_t *arguments,
			   struct blocking_call *call)
{
	call->fd = arguments[0];
	if ((syscall_is_poll(call->syscall) && !arguments[1]) ||
	    (syscall_is_select(call->syscall) && !arguments[0])) {
		call->flags |= WAITED_FOR_NO_FILE;
		return false;
	}
	if (syscall_is_select(call->syscall))
		return select_has_one_file(instance, --call->fd, arguments[1]);
	if (!syscall_is_poll(call->syscall))
		return syscall_takes_file(call->syscall);
	call->several_files = arguments[1] > 1;
	return !memory_read(&instance->memory, arguments[0], &call->fd, sizeof(call->fd));
}

/* A thread of a frozen cgroup still shows the call that it was in. */
static bool is_frozen(int tid)
{
	char function[64];

	return proc_read(tid, "wchan", function, sizeof(function)) > 0 &&
	       (strstr(function, "freezer_trap") || strstr(function, "refrigerator") ||
		!strcmp(function, "get_signal"));
}

bool call_read(const struct instance *instance, int tid, char state, struct blocking_call *call)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	uint64_t arguments[4];
	char line[256], *end;
	long syscall;

	if (proc_read(tid, "syscall", line, sizeof(line)) <= 0)
		return false;
	syscall = strtol(line, &end, 10);
	if (end == line)
		return false;
	for (size_t at = 0; at < ARRAY_SIZE(arguments); at++)
		arguments[at] = strtoull(end, &end, 16);

	*call = (struct blocking_call){ .syscall = syscall };
	if (state == 'D')
		call->flags |= WAITED_UNINTERRUPTIBLY;
	if (state == 'T')
		call->flags |= WAITED_STOPPED;
	else if (is_frozen(tid))
		call->flags |= WAITED_FROZEN;
	if (syscall == __NR_futex) {
		call->futex = arguments[0];
		call->has_timeout = arguments[3];
		if (ops->gil_at && ops->gil_at(instance, call->futex))
			call->flags |= WAITED_FOR_GIL;
	} else if (call_find_file(instance, arguments, call)) {
		call->file_mode = file_mode(tid, call->fd);
	}
	return true;
}

bool stack_awaits_signal(const struct stack *stack)
{
	const struct frame *leaf = stack_python_frame(stack, 0);

	return frame_is(leaf, "threading.py", "wait") ||
	       frame_is(leaf, "threading.py", "acquire_with_timeout") ||
	       frame_is(leaf, "threading.py", "_wait_for_tstate_lock") ||
	       frame_is(leaf, "threading.py", "_shutdown") ||
	       frame_is(leaf, "threading.py", "join");
}
