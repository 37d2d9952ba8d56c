#include "discover/survey.h"

#include <string.h>

#include "base/text.h"
#include "discover/instance.h"
#include "discover/unreadable.h"
#include "target/cgroup.h"
#include "target/proc.h"

#define INSPECT_TRIES 3

static bool is_denial(int err)
{
	return err == -EACCES || err == -EPERM;
}

static void describe_from_outside(int pid, const struct proc_stat *stat, struct process *process)
{
	char arguments[ARGUMENTS_MAX];
	ssize_t size = proc_read(pid, "cmdline", arguments, sizeof(arguments));
	uint64_t uid = 0;

	proc_status_number(pid, "Uid", &uid);
	process->pid = pid;
	process->uid = uid;
	process->cgroup = cgroup_of_process(pid);
	process->name = size > 0 ? arguments_name(arguments, size) : text_printable(stat->name);
	process->command_line =
		size > 0 ? arguments_join(arguments, size) : xasprintf("[%s]", process->name);
}

/* Seeing its mappings takes less privilege than reading its memory does. */
static int describe_from_inside(int pid, const struct finding *finding, struct process *process)
{
	struct instance *instance = instance_from_finding(pid, finding);
	char byte;
	int err = memory_read(&instance->memory, instance->anchor, &byte, 1);

	instance_read_jit(instance);
	*process = instance->process;
	instance->process = (struct process){ 0 };
	instance_free(instance);
	return is_denial(err) ? err : 0;
}

static void conclude(struct survey *survey, enum verdict verdict, char *problem)
{
	survey->verdict = verdict;
	free(survey->process.problem);
	survey->process.problem = problem;
}

void survey_take(struct discovery *discovery, int pid, struct survey *survey)
{
	struct finding finding;
	struct proc_stat stat;
	int err = -EAGAIN;

	*survey = (struct survey){ .process.pid = pid };
	for (int tries = 0; err == -EAGAIN && tries < INSPECT_TRIES; tries++)
		err = discovery_inspect(discovery, pid, &finding);
	if (proc_stat_read(pid, &stat))
		return conclude(survey, VERDICT_GONE, xstrdup("it exited while it was being read"));
	survey->threads = stat.threads;
	survey->resident_bytes = stat.resident;
	survey->named_like_python = err && err != -ENOENT && process_looks_like_python(pid);
	if (err)
		describe_from_outside(pid, &stat, &survey->process);
	else
		err = describe_from_inside(pid, &finding, &survey->process);

	if (is_denial(err))
		conclude(survey, VERDICT_FORBIDDEN, xstrdup("not permitted to read it"));
	else if (err == -ENOENT)
		conclude(survey, VERDICT_NOT_PYTHON, xstrdup("it does not run Python"));
	else if (err == -ESRCH && stat.state == 'Z')
		conclude(
			survey, VERDICT_ZOMBIE,
			xasprintf(
				"it is a zombie: it has exited, and its parent (%d) has not collected it",
				stat.parent));
	else if (err == -ESRCH || err == -EAGAIN)
		conclude(survey, VERDICT_GONE,
			 xstrdup("it exited or exec'd while it was being read"));
	else if (err)
		conclude(survey, VERDICT_REFUSED, unreadable_problem(err));
	else if (survey->process.problem)
		survey->verdict = VERDICT_REFUSED;
}

void survey_release(struct survey *survey)
{
	process_release(&survey->process);
}
