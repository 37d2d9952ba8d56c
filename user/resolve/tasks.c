#include "resolve/tasks.h"

#include "resolve/codes.h"

struct task_lister {
	struct codes *codes;
	struct instance *instance;
};

struct task_lister *task_lister_new(bool full_filenames)
{
	struct task_lister *lister = xcalloc(1, sizeof(*lister));

	lister->codes = codes_new(full_filenames, &(struct codes_hooks){ 0 });
	return lister;
}

void task_lister_free(struct task_lister *lister)
{
	if (lister)
		codes_free(lister->codes);
	free(lister);
}

static void on_code(void *context, const struct raw_code *raw, size_t size)
{
	const struct task_lister *lister = context;

	codes_put(lister->codes, lister->instance, raw, size);
}

static struct frame *on_frame(void *context, uint64_t value)
{
	return codes_frame(((struct task_lister *)context)->codes, 0, value);
}

int task_lister_read(struct task_lister *lister, struct instance *instance, enum task_kinds kinds,
		     struct task_list *list, struct error *error)
{
	const struct task_query query = { kinds, lister, on_code, on_frame };
	const struct process *process = &instance->process;
	int err;

	if (process->problem || !instance->interpreter->ops->tasks)
		return error_set(error, -ENOTSUP, "cannot list the tasks of process %d, %s %s: %s",
				 process->pid, process->runtime, process->version,
				 process->problem ?: "pybpf cannot read those of that runtime");
	lister->instance = instance;
	err = instance->interpreter->ops->tasks(instance, &query, list);
	if (err == -ENOENT)
		return error_set(error, err, "process %d has no tasks: it has not imported %s",
				 process->pid,
				 kinds & TASKS_GREENLETS ? "asyncio or greenlet" : "asyncio");
	if (err)
		return error_set(error, err, "process %d exited while it was being read",
				 process->pid);
	return 0;
}
