#include "agent/identity.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "target/container.h"

#define POD_LOGS "/var/log/pods"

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

static char *service_of_placement(const struct process *process, const struct placement *placement)
{
	const struct label *pod = labels_find(&process->labels, LABEL_POD);
	char *service = pod ? workload_of_pod(pod->text) : service_of_unit(placement->unit);

	if (service)
		return service;
	if (*placement->container)
		return xstrndup(placement->container, CONTAINER_SHORT_ID_LENGTH);
	return xstrdup(process->name);
}

/* One that has exited already runs what a live one with the same arguments does. */
static void take_executable_of_twin(struct process *process, const struct table *live)
{
	const struct process *twin;

	table_for_each(live, twin) {
		const struct label *executable = labels_find(&twin->labels, LABEL_EXECUTABLE);

		if (executable && twin->uid == process->uid &&
		    text_same(twin->command_line, process->command_line) &&
		    text_same(twin->cgroup, process->cgroup))
			return labels_set_text(&process->labels, LABEL_EXECUTABLE,
					       executable->text);
	}
}

static void label_executable(struct process *process, const struct table *live)
{
	char link[32], path[PATH_MAX];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/exe", process->pid);
	if ((length = readlink(link, path, sizeof(path))) > 0)
		set_printable(&process->labels, LABEL_EXECUTABLE, path, length);
	else
		take_executable_of_twin(process, live);
}

void identity_label(struct process *process, const struct table *live)
{
	struct labels *labels = &process->labels;
	struct placement placement;
	char *service;

	label_executable(process, live);
	labels_set_text(labels, LABEL_RUNTIME, process->runtime);
	labels_set_text(labels, LABEL_RUNTIME_VERSION, process->version);
	placement_of_cgroup(process->cgroup, &placement);
	set_printable(labels, LABEL_CONTAINER, placement.container, strlen(placement.container));
	set_printable(labels, LABEL_UNIT, placement.unit, strlen(placement.unit));
	if (*placement.pod)
		label_pod(labels, placement.pod);
	if (labels_find(labels, LABEL_SERVICE))
		return;
	service = service_of_placement(process, &placement);
	set_printable(labels, LABEL_SERVICE, service, strlen(service));
	free(service);
}
