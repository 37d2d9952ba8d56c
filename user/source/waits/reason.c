#include "source/waits/reason.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "bpf/abi/syscalls.h"
#include "model/stack.h"
#include "target/proc.h"

/* How many frames of a library may lie between a wait and the function that explains it. */
#define LIBRARY_DEPTH 4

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

bool call_read(const struct instance *instance, int tid, char state, struct blocking_call *call)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	uint64_t first, second;
	char line[256], *end;
	uint32_t fd;
	long syscall;

	if (proc_read(tid, "syscall", line, sizeof(line)) <= 0)
		return false;
	syscall = strtol(line, &end, 10);
	if (end == line)
		return false;
	fd = first = strtoull(end, &end, 16);
	second = strtoull(end, &end, 16);

	*call = (struct blocking_call){ .syscall = syscall };
	if (state == 'D')
		call->flags |= WAITED_UNINTERRUPTIBLY;
	if (state == 'T')
		call->flags |= WAITED_STOPPED;
	if (syscall == __NR_futex && ops->is_gil && ops->is_gil(instance, first))
		call->flags |= WAITED_FOR_GIL;
	if ((syscall_is_poll(syscall) && !second) || (syscall_is_select(syscall) && !first))
		call->flags |= WAITED_FOR_NO_FILE;
	if (syscall_takes_file(syscall) ||
	    (syscall_is_poll(syscall) && !memory_read(&instance->memory, first, &fd, sizeof(fd))))
		call->file_mode = file_mode(tid, fd);
	return true;
}

/* Where the standard library and the common servers wait for something to do. */
static const struct idle_place {
	const char *file, *name;
	size_t depth; /* it is one of this many innermost Python frames */
} idle_places[] = {
	{ "/queue.py", "get", 2 },
	{ "/concurrent/futures/thread.py", "_worker", 1 },
	{ "/concurrent/futures/process.py", "wait_result_broken_or_wakeup", 3 },
	{ "/threading.py", "join", 2 },
	{ "/threading.py", "_shutdown", 2 },
	{ "/multiprocessing/queues.py", "get", LIBRARY_DEPTH },
	{ "/multiprocessing/queues.py", "_feed", 2 },
	{ "/multiprocessing/pool.py", "_handle_tasks", 1 },
	{ "/multiprocessing/pool.py", "_handle_results", LIBRARY_DEPTH },
	{ "/multiprocessing/pool.py", "_wait_for_updates", 3 },
	{ "/multiprocessing/process.py", "join", 3 },
	{ "/multiprocessing/resource_tracker.py", "main", 1 },
	{ "/socket.py", "accept", 1 },
	{ "/socketserver.py", "serve_forever", 2 },
	{ "/http/server.py", "handle_one_request", 2 },
	{ "/gunicorn/arbiter.py", "sleep", 1 },
	{ "/gunicorn/workers/sync.py", "wait", 1 },
	{ "/gunicorn/workers/gthread.py", "run", LIBRARY_DEPTH },
};

/* Event.wait() and Timer, when they are all that a thread does. Nobody waits for such a thread. */
static bool is_parked(const struct stack *stack)
{
	size_t own = 0;

	if (!frame_is(stack_python_frame(stack, 0), "/threading.py", "wait") ||
	    !frame_is(stack_python_frame(stack, 1), "/threading.py", "wait"))
		return false;
	for (size_t at = 0; at < stack->depth; at++)
		own += frame_is(stack->frames[at], NULL, NULL) &&
		       !frame_is(stack->frames[at], "/threading.py", NULL);
	return own <= 2;
}

bool call_is_idle(const struct blocking_call *call, const struct stack *stack)
{
	long syscall = call->syscall;

	if (call->flags & WAITED_FOR_GIL || syscall < 0)
		return false;
	if (syscall_is_epoll(syscall) || syscall == __NR_accept || syscall == __NR_accept4 ||
	    syscall == __NR_rt_sigsuspend || syscall == __NR_rt_sigtimedwait ||
	    IS_OLD_SYSCALL(syscall, pause))
		return true;
	if (frame_is(stack_python_frame(stack, 1), "/asyncio/base_events.py", "_run_once") &&
	    frame_is(stack_python_frame(stack, 0), "/selectors.py", NULL))
		return true;
	for (size_t at = 0; at < ARRAY_SIZE(idle_places); at++)
		if (is_called_by(stack, idle_places[at].depth, idle_places[at].file,
				 idle_places[at].name))
			return true;
	return is_parked(stack);
}
