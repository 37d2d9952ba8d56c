#include "discover/instance.h"

#include <string.h>

#include "base/text.h"
#include "target/cgroup.h"
#include "target/maps.h"
#include "target/proc.h"
#include "target/served.h"
#include "target/title.h"

char *arguments_name(const char *arguments, size_t size)
{
	char *first = xstrndup(arguments, size);
	char *name = arguments_script(arguments, size) ?: text_printable(text_basename(first));

	free(first);
	return name;
}

char *arguments_join(const char *arguments, size_t size)
{
	char *copy = xmemdup(arguments, size), *joined;

	while (size && !copy[size - 1])
		size--;
	for (size_t at = 0; at < size; at++)
		if (!copy[at])
			copy[at] = ' ';
	joined = text_printable_bytes(copy, size);
	free(copy);
	return joined;
}

static char *program_of(const struct raw_process *record)
{
	char *path = xstrndup(record->exec_path, sizeof(record->exec_path));
	char *program = text_printable(*path ? text_basename(path) : "python");

	free(path);
	return program;
}

/* The name becomes a label, so nothing of a title may get into it. */
static char *name_of(const struct instance *instance, const char *arguments, size_t size)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	char *name = arguments_script(arguments, size);

	if (!name && program_is_interpreter(instance->program) &&
	    arguments_are_title(arguments, size) && ops->main_name && !instance->process.problem)
		name = ops->main_name(instance);
	return name ?: xstrdup(instance->program);
}

/* A forked worker may have a title by now, in place of its parent's arguments. */
static void label_app_package(struct process *process, const struct instance *forked_from,
			      const char *arguments, size_t size)
{
	const struct label *inherited =
		forked_from ? labels_find(&forked_from->process.labels, LABEL_APP_PACKAGE) : NULL;
	char *package = inherited ? xstrdup(inherited->text)
				  : served_package(process->name, arguments, size);

	package = package ?: served_package_of_spawned(process->pid, arguments, size);
	if (package)
		labels_set_text(&process->labels, LABEL_APP_PACKAGE, package);
	free(package);
}

static struct instance *instance_new(const struct raw_process *record,
				     const struct instance *parent,
				     const struct interpreter *interpreter)
{
	struct instance *instance = xcalloc(1, sizeof(*instance));
	struct process *process = &instance->process;
	size_t size = MIN(record->arguments_size, sizeof(record->arguments));

	instance->interpreter = interpreter;
	instance->memory = memory_of_process(record->pid);
	instance->anchor = record->anchor;
	instance->mount_namespace = record->mount_namespace;
	instance->program = program_of(record);

	process->pid = record->pid;
	process->uid = record->uid;
	process->mount_namespace = record->mount_namespace;
	process->runtime = xstrdup(interpreter->ops->name);
	process->version = xstrdup(interpreter->version);
	process->traits = interpreter->traits;
	process->command_line = arguments_join(record->arguments, size);
	process->cgroup = cgroup_of_process(record->pid);
	process->problem = *interpreter->problem ? xstrdup(interpreter->problem) : NULL;
	process->name = parent && record->forked ? xstrdup(parent->process.name)
						 : name_of(instance, record->arguments, size);
	labels_set_number(&process->labels, LABEL_PID, process->pid);
	labels_set_text(&process->labels, LABEL_COMMAND, process->name);
	label_app_package(process, record->forked ? parent : NULL, record->arguments, size);
	return instance;
}

struct instance *instance_from_record(const struct raw_process *record,
				      const struct instance *parent,
				      const struct interpreter *interpreter)
{
	struct instance *instance = instance_new(record, parent, interpreter);

	if (!instance->process.cgroup)
		instance->process.cgroup = cgroup_with_id(record->cgroup);
	return instance;
}

static bool state_is_mapped(const struct instance *instance)
{
	mapping_list maps = { 0 };
	bool found = false;

	maps_read(instance->process.pid, MAPS_ALL, &maps);
	vec_for_each(&maps, mapping)
		found |= mapping->writable && mapping->start <= instance->anchor &&
			 instance->anchor < mapping->end;
	maps_release(&maps);
	return found;
}

/* Until the loader has mapped a library's data, another part of the file shows in its place. */
static bool is_damaged(const struct instance *instance, struct error *error)
{
	const struct runtime_ops *ops = instance->interpreter->ops;

	return ops->check && ops->check(instance, error) && state_is_mapped(instance) &&
	       ops->check(instance, error);
}

struct instance *instance_from_finding(int pid, const struct finding *finding)
{
	struct raw_process record = {
		.pid = pid,
		.anchor = finding->anchor,
		.mount_namespace = proc_namespace(pid, "mnt"),
	};
	ssize_t size = proc_read(pid, "cmdline", record.arguments, sizeof(record.arguments));
	struct instance *instance;
	struct error error;
	uint64_t uid = 0;

	proc_status_number(pid, "Uid", &uid);
	record.uid = uid;
	record.arguments_size = MAX(size, 0);
	proc_exec_path(pid, record.exec_path, sizeof(record.exec_path));
	instance = instance_new(&record, NULL, finding->interpreter);
	if (!instance->process.problem && is_damaged(instance, &error))
		instance->process.problem = xstrdup(error.text);
	return instance;
}

void instance_free(struct instance *instance)
{
	if (instance->interpreter->ops->release)
		instance->interpreter->ops->release(instance);
	process_release(&instance->process);
	free(instance->program);
	free(instance);
}
