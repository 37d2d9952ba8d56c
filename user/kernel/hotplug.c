#include "kernel/hotplug.h"

#include "base/log.h"
#include "hotplug.skel.h"

struct hotplug {
	struct hotplug_bpf *program;
	uint64_t steps;
};

struct hotplug *hotplug_watch(void)
{
	struct hotplug *hotplug = xcalloc(1, sizeof(*hotplug));

	hotplug->program = hotplug_bpf__open_and_load();
	if (hotplug->program && !hotplug_bpf__attach(hotplug->program))
		return hotplug;
	log_debug("CPUs that come on line will go unnoticed: %m");
	hotplug_close(hotplug);
	return NULL;
}

void hotplug_close(struct hotplug *hotplug)
{
	if (!hotplug)
		return;
	hotplug_bpf__destroy(hotplug->program);
	free(hotplug);
}

bool hotplug_happened(struct hotplug *hotplug)
{
	uint64_t before;

	if (!hotplug)
		return false;
	before = hotplug->steps;
	hotplug->steps = hotplug->program->bss->steps;
	return hotplug->steps != before;
}
