#include "discover/targets.h"

#include <stdio.h>
#include <unistd.h>

#include "base/table.h"
#include "base/text.h"
#include "target/cgroup.h"
#include "target/container.h"

char *targets_describe(const struct targets *targets)
{
	char *text = NULL, *printable;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return xstrdup("");
	for (char **word = targets->command; word && *word; word++)
		fprintf(out, "%s%s", word == targets->command ? "" : " ", *word);
	vec_for_each(&targets->pids, pid)
		fprintf(out, "%s%d", pid == targets->pids.items ? "pid " : ", ", *pid);
	if (targets->cgroup)
		fprintf(out, "cgroup %s", targets->cgroup);
	if (targets->container)
		fprintf(out, "container %s", targets->container);
	if (targets->unit)
		fprintf(out, "unit %s", targets->unit);
	if (!ftell(out))
		fputs("every Python process", out);
	fclose(out);
	printable = text_printable(text);
	free(text);
	return printable;
}

int targets_check_pids(struct targets *targets, struct error *error)
{
	if (!proc_is_ours())
		return error_set(
			error, -ENOENT,
			"/proc does not show pybpf's own pid namespace\nMount one that does: mount -t proc proc /proc");
	vec_for_each(&targets->pids, pid) {
		struct proc_stat stat;
		uint64_t leader;

		if (proc_stat_read(*pid, &stat) || proc_status_number(*pid, "Tgid", &leader))
			return error_set(
				error, -ESRCH,
				"there is no process %d\n`pybpf ps` lists the Python processes.",
				*pid);
		if (stat.state == 'Z' && stat.threads <= 1)
			return error_set(
				error, -ESRCH,
				"process %d is a zombie: it has exited, and its parent (%d) has not collected it\n`pybpf ps` lists the living Python processes.",
				*pid, stat.parent);
		*pid = leader;
	}
	return 0;
}

bool targets_are_cgroup(const struct targets *targets)
{
	return targets->cgroup || targets->container || targets->unit;
}

int targets_open_cgroup(const struct targets *targets, struct error *error)
{
	const char *mount = cgroup_mount();
	char *path;
	int fd;

	if (targets->cgroup || !mount)
		return cgroup_open(targets->cgroup ?: "/", error);
	path = targets->container ? container_find(mount, targets->container, error)
				  : unit_find(mount, targets->unit, error);
	if (!path)
		return -ENOENT;
	fd = cgroup_open(path, error);
	free(path);
	return fd;
}

struct kinship {
	int parent, child;
};

static int by_parent(const void *a, const void *b)
{
	return ((const struct kinship *)a)->parent - ((const struct kinship *)b)->parent;
}

static void add_once(pid_list *pids, struct table *seen, int pid)
{
	if (table_find(seen, hash_number(pid), NULL, NULL))
		return;
	table_insert(seen, hash_number(pid), seen);
	vec_push(pids, pid);
}

static void add_descendants(pid_list *pids, struct table *seen)
{
	VEC(struct kinship) family = { 0 };
	pid_list everyone = { 0 };

	proc_list(&everyone);
	vec_for_each(&everyone, pid) {
		struct proc_stat stat;

		if (*pid != getpid() && !proc_stat_read(*pid, &stat))
			vec_push(&family, (struct kinship){ stat.parent, *pid });
	}
	vec_sort(&family, by_parent);

	for (size_t next = 0; next < pids->count && family.count; next++) {
		struct kinship key = { .parent = pids->items[next] };
		const struct kinship *kin =
			bsearch(&key, family.items, family.count, sizeof(key), by_parent);

		while (kin && kin > family.items && kin[-1].parent == key.parent)
			kin--;
		for (; kin && kin < family.items + family.count && kin->parent == key.parent; kin++)
			add_once(pids, seen, kin->child);
	}
	vec_release(&family);
	vec_release(&everyone);
}

void targets_list(const struct targets *targets, int cgroup_fd, pid_list *pids)
{
	struct table seen = { 0 };

	if (cgroup_fd >= 0) {
		cgroup_list(cgroup_fd, pids);
	} else if (targets->pids.count) {
		vec_for_each(&targets->pids, pid)
			add_once(pids, &seen, *pid);
		if (!targets->no_children)
			add_descendants(pids, &seen);
		table_release(&seen, NULL);
	} else if (!targets->command) {
		proc_list(pids);
	}
}

int targets_list_once(const struct targets *targets, pid_list *pids, struct error *error)
{
	int cgroup_fd = -1;

	if (targets_are_cgroup(targets) && (cgroup_fd = targets_open_cgroup(targets, error)) < 0)
		return cgroup_fd;
	targets_list(targets, cgroup_fd, pids);
	if (cgroup_fd >= 0)
		close(cgroup_fd);
	return 0;
}

int targets_error(const struct targets *targets, struct error *error)
{
	const char *kin = targets->no_children ? "" : ", nor do its descendants";
	struct proc_stat stat;

	if (targets->pids.count > 1)
		return error_set(
			error, -ENOENT,
			"none of those processes runs Python\n`pybpf ps` lists those that do.");
	if (proc_stat_read(targets->pids.items[0], &stat))
		return error_set(error, -ESRCH, "process %d exited while it was being read",
				 targets->pids.items[0]);
	return error_set(
		error, -ENOENT,
		"process %d (%s) does not run Python%s\n`pybpf ps` lists the processes that do.",
		targets->pids.items[0], stat.name, kin);
}
