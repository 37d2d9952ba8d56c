#include "discover/unreadable.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "discover/discovery.h"
#include "discover/instance.h"
#include "kernel/obstacle.h"
#include "target/maps.h"
#include "target/proc.h"

static bool maps_suggest_python(int pid)
{
	mapping_list maps = { 0 };
	bool found = false;

	maps_read(pid, MAPS_EXECUTABLE, &maps);
	vec_for_each(&maps, mapping)
		found |= name_suggests_python(mapping->path);
	maps_release(&maps);
	return found;
}

/* A script with a #! line has its own name, but the interpreter is still its first argument. */
bool process_looks_like_python(int pid)
{
	char program[PATH_MAX];
	struct proc_stat stat;

	return (!proc_stat_read(pid, &stat) && name_suggests_python(stat.name)) ||
	       (proc_read(pid, "cmdline", program, sizeof(program)) > 0 &&
		name_suggests_python(program)) ||
	       maps_suggest_python(pid);
}

char *unreadable_problem(int err)
{
	struct error obstacle = obstacle_to_reading(err);
	char *remedy = obstacle.text, *cause = strsep(&remedy, "\n");

	return remedy ? xasprintf("%s. %s", cause, remedy) : xstrdup(cause);
}

struct instance *unreadable_instance(int pid, struct finding *finding, int err)
{
	static const struct runtime_ops ops = { .name = "Python" };
	static const struct interpreter unknown = { .ops = &ops, .version = "?" };
	struct instance *instance;

	finding->interpreter = &unknown;
	instance = instance_from_finding(pid, finding);
	instance->process.problem = unreadable_problem(err);
	return instance;
}
