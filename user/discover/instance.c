#include "discover/instance.h"

#include <string.h>

#include "base/text.h"
#include "target/cgroup.h"
#include "target/proc.h"

static const char *argument_after(const char *argument, const char *end)
{
	argument += strlen(argument) + 1;
	return argument < end ? argument : NULL;
}

/* Python's own options come first; of those, -c, -m, -W and -X take a value. */
static const char *script_of(const char *program, const char *end)
{
	for (const char *at = program; (at = argument_after(at, end));) {
		const char *option;

		if (*at != '-')
			return text_basename(at);
		option = at[1] == '-' ? NULL : strpbrk(at, "cmWX");
		if (!option)
			continue;
		if (*option == 'c')
			return NULL;
		if (*option == 'm')
			return option[1] ? option + 1 : argument_after(at, end);
		if (!option[1] && !(at = argument_after(at, end)))
			return NULL;
	}
	return NULL;
}

char *arguments_name(const char *arguments, size_t size)
{
	char *copy = xcalloc(size + 1, 1), *name;
	const char *program, *script = NULL;

	memcpy(copy, arguments, size);
	program = text_basename(copy);
	if (text_starts_with(program, "python") || text_starts_with(program, "pypy"))
		script = script_of(copy, copy + size);
	name = text_printable(script && *script ? script : program);
	free(copy);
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

static struct instance *instance_new(const struct raw_process *record,
				     const struct interpreter *interpreter)
{
	struct instance *instance = xcalloc(1, sizeof(*instance));
	struct process *process = &instance->process;
	size_t size = MIN(record->arguments_size, sizeof(record->arguments));

	instance->interpreter = interpreter;
	instance->memory = memory_of_process(record->pid);
	instance->anchor = record->anchor;
	instance->mount_namespace = record->mount_namespace;

	process->pid = record->pid;
	process->uid = record->uid;
	process->runtime = xstrdup(interpreter->ops->name);
	process->version = xstrdup(interpreter->version);
	process->traits = interpreter->traits;
	process->command_line = arguments_join(record->arguments, size);
	process->name = arguments_name(record->arguments, size);
	process->cgroup = cgroup_of_process(record->pid);
	process->problem = *interpreter->problem ? xstrdup(interpreter->problem) : NULL;
	labels_set_number(&process->labels, LABEL_PID, process->pid);
	labels_set_text(&process->labels, LABEL_COMMAND, process->name);
	return instance;
}

struct instance *instance_from_record(const struct raw_process *record,
				      const struct interpreter *interpreter)
{
	struct instance *instance = instance_new(record, interpreter);

	if (!instance->process.cgroup)
		instance->process.cgroup = cgroup_with_id(record->cgroup);
	return instance;
}

struct instance *instance_from_finding(int pid, const struct finding *finding)
{
	const struct runtime_ops *ops = finding->interpreter->ops;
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
	instance = instance_new(&record, finding->interpreter);
	if (!instance->process.problem && ops->check && ops->check(instance, &error))
		instance->process.problem = xstrdup(error.text);
	return instance;
}

void instance_free(struct instance *instance)
{
	if (instance->interpreter->ops->release)
		instance->interpreter->ops->release(instance);
	process_release(&instance->process);
	free(instance);
}
