#include "target/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/resolve_path.h"

#define FLAG_EXITING 0x00000004
#define FLAG_KERNEL_THREAD 0x00200000

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_THREADS = 20,
	STAT_STARTED = 22,
	STAT_RESIDENT = 24,
	STAT_STACK = 28,
};

static int ascending(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

void pids_sort(pid_list *pids)
{
	size_t kept = 0;

	vec_sort(pids, ascending);
	vec_for_each(pids, pid)
		if (!kept || pids->items[kept - 1] != *pid)
			pids->items[kept++] = *pid;
	pids->count = kept;
}

bool pids_include(const pid_list *pids, int pid)
{
	vec_for_each(pids, each)
		if (*each == pid)
			return true;
	return false;
}

int proc_open(int pid, const char *name, int flags)
{
	char path[128];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	fd = open(path, flags | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? -ESRCH : -errno;
	return fd;
}

FILE *proc_stream(int pid, const char *name)
{
	int fd = proc_open(pid, name, O_RDONLY);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd < 0)
		errno = -fd;
	else if (!file)
		close(fd);
	return file;
}

ssize_t proc_read(int pid, const char *name, char *buffer, size_t size)
{
	int fd = proc_open(pid, name, O_RDONLY);
	ssize_t length = 0, got;

	if (fd < 0)
		return fd;
	while ((got = read(fd, buffer + length, size - 1 - length)) > 0)
		length += got;
	buffer[length] = '\0';
	length = got < 0 ? -errno : length;
	close(fd);
	return length;
}

static int stat_read(int pid, const char *file, struct proc_stat *stat)
{
	uint64_t fields[STAT_STACK + 1], tick = NS_PER_S / sysconf(_SC_CLK_TCK);
	char text[1024], *name, *rest;
	ssize_t length = proc_read(pid, file, text, sizeof(text));

	if (length < 0)
		return length;
	/* The name may hold spaces and brackets of its own. */
	name = strchr(text, '(');
	rest = strrchr(text, ')');
	if (!name || !rest || rest < name || strlen(rest) < 3)
		return -ESRCH;
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(rest - name - 1), name + 1);
	stat->state = rest[2];
	rest += 3;
	for (size_t i = STAT_PARENT; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(rest, &rest, 10);

	stat->exiting = fields[STAT_FLAGS] & FLAG_EXITING;
	stat->kernel_thread = fields[STAT_FLAGS] & FLAG_KERNEL_THREAD;
	stat->parent = fields[STAT_PARENT];
	stat->threads = fields[STAT_THREADS];
	stat->cpu_ns = (fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME]) * tick;
	stat->started_ns = fields[STAT_STARTED] * tick;
	stat->resident = fields[STAT_RESIDENT] * sysconf(_SC_PAGESIZE);
	stat->stack = fields[STAT_STACK];
	return 0;
}

int proc_stat_read(int pid, struct proc_stat *stat)
{
	return stat_read(pid, "stat", stat);
}

int proc_thread_stat_read(int pid, int tid, struct proc_stat *stat)
{
	char file[32];

	snprintf(file, sizeof(file), "task/%d/stat", tid);
	return stat_read(pid, file, stat);
}

int proc_status_number(int pid, const char *key, uint64_t *number)
{
	char text[8192], label[64], *line;
	ssize_t length = proc_read(pid, "status", text, sizeof(text));
	int label_length = snprintf(label, sizeof(label), "\n%s:", key);

	if (length < 0)
		return length;
	line = strstr(text, label);
	if (!line)
		return -ENODATA;
	*number = strtoull(line + label_length, NULL, 10);
	return 0;
}

uint32_t proc_namespace(int pid, const char *kind)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
	return stat(path, &status) ? 0 : status.st_ino;
}

static int list_numbers(const char *path, pid_list *list)
{
	DIR *directory = opendir(path);
	struct dirent *entry;
	uint64_t number;

	if (!directory)
		return errno == ENOENT ? -ESRCH : -errno;
	while ((entry = readdir(directory)))
		if (text_to_number(entry->d_name, 1, INT_MAX, &number))
			vec_push(list, (int)number);
	closedir(directory);
	return 0;
}

int proc_list(pid_list *pids)
{
	return list_numbers("/proc", pids);
}

int proc_list_threads(int pid, pid_list *tids)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return list_numbers(path, tids);
}

bool proc_is_ours(void)
{
	char link[32] = "";
	uint64_t pid;

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	       text_to_number(link, getpid(), getpid(), &pid);
}

long proc_setting(const char *path, long otherwise)
{
	FILE *file = fopen(path, "re");
	char line[32];
	long value = file && fgets(line, sizeof(line), file) ? strtol(line, NULL, 10) : otherwise;

	if (file)
		fclose(file);
	return value;
}

int proc_open_beneath(int root, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd = syscall(SYS_openat2, root, path, &how, sizeof(how));

	/* Seccomp filters answer with the first two, and a rename anywhere can cause the third. */
	if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
		return resolve_in_root(root, path);
	return fd < 0 ? -errno : fd;
}

int proc_reopen_regular(int path_fd)
{
	struct stat status;
	char name[32];
	int fd = -EINVAL;

	if (path_fd < 0)
		return path_fd;
	snprintf(name, sizeof(name), "fd/%d", path_fd);
	/* Without O_NONBLOCK, whoever holds a lease on the file could keep us waiting. */
	if (!fstat(path_fd, &status) && S_ISREG(status.st_mode))
		fd = proc_open(getpid(), name, O_RDONLY | O_NONBLOCK);
	close(path_fd);
	return fd;
}

int proc_open_regular(int root, const char *path)
{
	return proc_reopen_regular(proc_open_beneath(root, path));
}
