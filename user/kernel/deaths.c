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
	int err;

	hooks->programs = deaths_bpf__open_opts(btf_open_options());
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
