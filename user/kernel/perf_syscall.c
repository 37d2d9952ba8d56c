#include "kernel/perf_syscall.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/proc.h"

#define KPROBE_TYPE_PATH "/sys/bus/event_source/devices/kprobe/type"

struct request {
	struct perf_event_attr attr;
	int pid, cpu;
	unsigned long flags;
	char function[64]; /* If it is not empty, a kprobe is wanted and the rest is ignored. */
};

/* Room for the one descriptor that a message may carry. */
union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* Capabilities belong to the whole process, and so does the socket to the helper. */
static int helper = -1;
static pthread_mutex_t helper_lock = PTHREAD_MUTEX_INITIALIZER;

static int open_event(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
	int fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int open_kprobe(const char *function)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .kprobe_func = (uintptr_t)function };
	long type = proc_setting(KPROBE_TYPE_PATH, -1);

	attr.type = type;
	return type < 0 ? -ENOTSUP : open_event(&attr, -1, 0, 0);
}

/* The helper does not trust what it is sent, so it opens only the kinds that pybpf uses. */
static int open_requested(struct request *request)
{
	request->function[sizeof(request->function) - 1] = '\0';
	request->attr.size = sizeof(request->attr);
	if (*request->function)
		return open_kprobe(request->function);
	if (request->attr.type != PERF_TYPE_SOFTWARE &&
	    !(request->attr.type == PERF_TYPE_BREAKPOINT && request->attr.exclude_kernel))
		return -EINVAL;
	return open_event(&request->attr, request->pid, request->cpu,
			  request->flags & PERF_FLAG_PID_CGROUP);
}

/* A negative `fd` sends none. */
static bool message_send(int socket, void *data, size_t size, int fd)
{
	union control control = {
		.header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS },
	};
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = fd < 0 ? 0 : sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* Sets `fd` to -1 if none came, as happens when there is no room for one. */
static bool message_receive(int socket, void *data, size_t size, int *fd)
{
	union control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	*fd = -1;
	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != (ssize_t)size)
		return false;
	if (CMSG_FIRSTHDR(&message))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return true;
}

static void helper_serve(int socket)
{
	struct request request;
	int cgroup, result;

	while (message_receive(socket, &request, sizeof(request), &cgroup)) {
		if (request.flags & PERF_FLAG_PID_CGROUP)
			request.pid = cgroup;
		result = open_requested(&request);
		message_send(socket, &result, sizeof(result), result);
		if (result >= 0)
			close(result);
		if (cgroup >= 0)
			close(cgroup);
	}
}

static int helper_ask(struct request *request)
{
	int cgroup = request->flags & PERF_FLAG_PID_CGROUP ? request->pid : -1, result, fd;
	bool answered;

	if (!request->pid)
		request->pid = gettid();
	pthread_mutex_lock(&helper_lock);
	answered = message_send(helper, request, sizeof(*request), cgroup) &&
		   message_receive(helper, &result, sizeof(result), &fd);
	pthread_mutex_unlock(&helper_lock);
	if (!answered)
		return -EPIPE;
	if (result < 0)
		return result;
	return fd < 0 ? -EMFILE : fd;
}

static int submit(struct request *request)
{
	return helper < 0 ? open_requested(request) : helper_ask(request);
}

int perf_syscall(const struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
	return submit(&(struct request){ .attr = *attr, .pid = pid, .cpu = cpu, .flags = flags });
}

int perf_open_kprobe(const char *function)
{
	struct request request = { 0 };

	snprintf(request.function, sizeof(request.function), "%s", function);
	return submit(&request);
}

int perf_try(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S,
		.disabled = true,
	};
	int fd = perf_syscall(&attr, 0, -1, 0);

	return fd < 0 ? fd : close(fd);
}

static void __attribute__((noreturn)) helper_run(int socket, int (*confine)(void))
{
	sigset_t all;

	/* A signal that is meant for pybpf may go to its whole group or unit. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, "pybpf-perf");
	/* Its parent, though of the same user, then cannot write to /proc/PID/mem. */
	if (!prctl(PR_SET_DUMPABLE, 0) && !confine())
		helper_serve(socket);
	_exit(0);
}

int perf_start_helper(int (*confine)(void))
{
	int ends[2], pid, err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	err = pid < 0 ? -errno : 0;
	if (!pid) {
		close(ends[0]);
		helper_run(ends[1], confine);
	}
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		helper = ends[0];
	return err;
}
