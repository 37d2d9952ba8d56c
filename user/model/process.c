#include "model/process.h"

void process_release(struct process *process)
{
	free(process->runtime);
	free(process->version);
	free(process->command_line);
	free(process->name);
	free(process->cgroup);
	free(process->problem);
	vec_release(&process->jit.ranges);
	labels_release(&process->labels);
}
