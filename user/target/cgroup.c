#include "target/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"

#define DEPTH_MAX 64
#define FILEID_KERNFS 0xfe

static bool is_cgroup(const char *path)
{
	struct statfs status;

	return !statfs(path, &status) && status.f_type == CGROUP2_SUPER_MAGIC;
}

const char *cgroup_mount(void)
{
	static const char *const places[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (is_cgroup(places[i]))
			return places[i];
	return NULL;
}

int cgroup_open(const char *path, struct error *error)
{
	const char *mount = cgroup_mount();
	char whole[PATH_MAX];
	int fd;

	if (is_cgroup(path))
		snprintf(whole, sizeof(whole), "%s", path);
	else if (mount)
		snprintf(whole, sizeof(whole), "%s/%s", mount, path);
	else
		return error_set(
			error, -ENOENT,
			"no cgroup v2 hierarchy is mounted\nMount one: mount -t cgroup2 none /sys/fs/cgroup");

	fd = open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(
			error, -errno,
			"cannot open the cgroup %s: %m\nA process's own is on the 0:: line of /proc/PID/cgroup.",
			path);
	return fd;
}

static void list_members(int cgroup_fd, pid_list *pids)
{
	int fd = openat(cgroup_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char line[32];

	if (!file)
		return;
	while (fgets(line, sizeof(line), file)) {
		int pid = (int)strtol(line, NULL, 10);

		/* 0 stands for a process outside our pid namespace. */
		if (pid > 0)
			vec_push(pids, pid);
	}
	fclose(file);
}

static void list_subtree(int parent_fd, const char *name, int depth, pid_list *pids)
{
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!directory)
		return;
	list_members(fd, pids);
	while (depth < DEPTH_MAX && (entry = readdir(directory)))
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") &&
		    strcmp(entry->d_name, ".."))
			list_subtree(fd, entry->d_name, depth + 1, pids);
	closedir(directory);
}

void cgroup_list(int cgroup_fd, pid_list *pids)
{
	list_subtree(cgroup_fd, ".", 0, pids);
}

char *cgroup_of_process(int pid)
{
	char text[16384] = "\n", *line;

	if (proc_read(pid, "cgroup", text + 1, sizeof(text) - 1) < 0)
		return NULL;
	line = strstr(text, "\n0::");
	return line ? text_printable_bytes(line + 4, strcspn(line + 4, "\n")) : NULL;
}

char *cgroup_with_id(uint64_t id)
{
	union {
		struct file_handle handle;
		char space[sizeof(struct file_handle) + sizeof(id)];
	} key = { .handle = { .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS } };
	const char *mount = cgroup_mount();
	char link[32], path[PATH_MAX] = "";
	int root = mount ? open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1, fd;

	if (root < 0)
		return NULL;
	memcpy(key.space + sizeof(struct file_handle), &id, sizeof(id));
	fd = open_by_handle_at(root, &key.handle, O_PATH | O_CLOEXEC);
	close(root);
	if (fd < 0)
		return NULL;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0)
		path[0] = '\0';
	close(fd);
	if (!text_starts_with(path, mount))
		return NULL;
	return text_printable(path[strlen(mount)] ? path + strlen(mount) : "/");
}
