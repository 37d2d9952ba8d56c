#include "agent/identity.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "target/container.h"
#include "target/proc.h"

#define SERVICE_VARIABLE "OTEL_SERVICE_NAME="
#define ENVIRONMENT_MAX (2 << 20)
#define POD_LOGS "/var/log/pods"

/* The rest of an environment is none of our business: it is passed over, and wiped. */
char *environment_service(int fd, bool *readable)
{
	const size_t prefix = strlen(SERVICE_VARIABLE);
	char chunk[4096], value[SERVICE_NAME_MAX];
	size_t column = 0, length = 0, total = 0;
	bool matches = true, found = false;
	ssize_t size;

	while (!found && total < ENVIRONMENT_MAX && (size = read(fd, chunk, sizeof(chunk))) > 0) {
		total += size;
		for (ssize_t at = 0; at < size && !found; at++) {
			if (!chunk[at]) {
				found = matches && column >= prefix;
				matches = true;
				column = 0;
			} else if (column < prefix) {
				matches &= chunk[at] == SERVICE_VARIABLE[column++];
			} else if (matches && length < sizeof(value)) {
				value[length++] = chunk[at];
			}
		}
	}
	explicit_bzero(chunk, sizeof(chunk));
	*readable = total;
	return length ? text_printable_bytes(value, length) : NULL;
}

static void set_printable(struct labels *labels, const char *key, const char *bytes, size_t size)
{
	char *text = text_printable_bytes(bytes, size);

	if (size)
		labels_set_text(labels, key, text);
	free(text);
}

/* Finds a pod by its uid among the kubelet's log directories, which read NAMESPACE_NAME_UID. */
static void label_pod(struct labels *labels, const char *uid)
{
	DIR *listing = opendir(POD_LOGS);
	struct dirent *entry;

	labels_set_text(labels, LABEL_POD_UID, uid);
	while (listing && (entry = readdir(listing))) {
		const char *name = entry->d_name, *first = strchr(name, '_'),
			   *last = strrchr(name, '_');

		if (first == last || strcmp(last + 1, uid))
			continue;
		set_printable(labels, LABEL_NAMESPACE, name, first - name);
		set_printable(labels, LABEL_POD, first + 1, last - first - 1);
	}
	if (listing)
		closedir(listing);
}

/* A scope, or a user's own manager, holds whatever someone happened to start. */
static char *service_of_placement(const struct process *process, const struct placement *placement)
{
	const struct label *pod = labels_find(&process->labels, LABEL_POD);
	const char *unit = placement->unit;

	if (text_ends_with(unit, ".service") && !text_starts_with(unit, "user@"))
		return xstrndup(unit, strlen(unit) - strlen(".service"));
	if (pod)
		return xstrdup(pod->text);
	if (*placement->container)
		return xstrndup(placement->container, CONTAINER_SHORT_ID_LENGTH);
	return xstrdup(*process->name ? process->name : "python");
}

static void take_after_twin(struct process *process, const struct table *live)
{
	const struct process *twin;

	table_for_each(live, twin) {
		const struct label *executable = labels_find(&twin->labels, LABEL_EXECUTABLE);

		if (!executable || twin->uid != process->uid ||
		    !text_same(twin->command_line, process->command_line) ||
		    (process->cgroup && !text_same(twin->cgroup, process->cgroup)))
			continue;
		labels_set_all(&process->labels, &twin->labels);
		labels_set_number(&process->labels, LABEL_PID, process->pid);
		return;
	}
}

static void label_executable(struct process *process)
{
	char link[32], path[PATH_MAX];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/exe", process->pid);
	if ((length = readlink(link, path, sizeof(path))) > 0)
		set_printable(&process->labels, LABEL_EXECUTABLE, path, length);
}

void identity_label(struct process *process, const struct table *live)
{
	int fd = proc_open(process->pid, "environ", O_RDONLY);
	struct labels *labels = &process->labels;
	struct placement placement;
	bool readable = false;
	char *service = fd < 0 ? NULL : environment_service(fd, &readable);

	if (fd >= 0)
		close(fd);
	label_executable(process);
	labels_set_text(labels, LABEL_RUNTIME, process->runtime);
	labels_set_text(labels, LABEL_RUNTIME_VERSION, process->version);
	placement_of_cgroup(process->cgroup, &placement);
	set_printable(labels, LABEL_CONTAINER, placement.container, strlen(placement.container));
	set_printable(labels, LABEL_UNIT, placement.unit, strlen(placement.unit));
	if (*placement.pod)
		label_pod(labels, placement.pod);
	if (!service)
		service = service_of_placement(process, &placement);
	labels_set_text(labels, LABEL_SERVICE, service);
	free(service);
	if (!readable && !labels_find(labels, LABEL_EXECUTABLE))
		take_after_twin(process, live);
}
