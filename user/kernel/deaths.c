#include "kernel/deaths.h"

#include <bpf/bpf.h>

#include "deaths.skel.h"
#include "kernel/refusal.h"

struct death_hooks {
	struct deaths_bpf *programs;
};

struct death_hooks *death_hooks_attach(struct kernel *kernel, struct error *error)
{
	struct death_hooks *hooks = xcalloc(1, sizeof(*hooks));
	bool reaper_waits = btf_has_name("oom_reaper_timer");
	int err;

	hooks->programs = kernel_open_programs(kernel, deaths_bpf);
	if (hooks->programs) {
		bpf_program__set_autoload(hooks->programs->progs.pybpf_signal, reaper_waits);
		bpf_program__set_autoload(hooks->programs->progs.pybpf_signal_oom, !reaper_waits);
	}
	if (!kernel_load(kernel, hooks->programs, error)) {
		err = deaths_bpf__attach(hooks->programs);
		if (!err)
			return hooks;
		refusal_explain(err, "hook signals", error);
	}
	death_hooks_detach(hooks);
	return NULL;
}

void death_hooks_detach(struct death_hooks *hooks)
{
	if (!hooks)
		return;
	deaths_bpf__destroy(hooks->programs);
	free(hooks);
}

bool death_hooks_take_termination(struct death_hooks *hooks, int pid,
				  struct termination *termination)
{
	int terminations = bpf_map__fd(hooks->programs->maps.terminations);

	return !bpf_map_lookup_elem(terminations, &pid, termination) &&
	       !bpf_map_delete_elem(terminations, &pid);
}
