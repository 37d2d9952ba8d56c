#include "kernel/refusal.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "kernel/capabilities.h"
#include "kernel/features.h"
#include "kernel/obstacle.h"

/* libbpf has lifted the limit already, if it may. */
static bool is_short_of_locked_memory(void)
{
	struct rlimit limit;

	return may_load_programs() && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	       limit.rlim_cur != RLIM_INFINITY && kernel_counts_locked_memory();
}

int refusal_foresee(struct error *error)
{
	if (!may_load_programs() || in_user_namespace() || seccomp_refuses(SYS_bpf))
		return error_set(error, -EPERM, "not permitted to load BPF programs: %s",
				 obstacle_to_bpf().text);
	if (kernel_is_confidential())
		return error_set(error, -EPERM, LOCKDOWN_CAUSE "\n" LOCKDOWN_REMEDY);
	if (kernel_is_too_old())
		return error_set(error, -ENOSYS, TOO_OLD_CAUSE "\n" TOO_OLD_REMEDY);
	return btf_check(error);
}

int refusal_explain(int err, const char *what, struct error *error)
{
	if (err == -EPERM && is_short_of_locked_memory())
		return error_set(error, err,
				 "cannot %s: this kernel counts BPF maps as locked memory\n"
				 "Lift the limit (ulimit -l unlimited), or grant CAP_SYS_RESOURCE.",
				 what);
	if (err == -EPERM)
		return error_set(error, err, "not permitted to %s: %s", what,
				 obstacle_to_bpf().text);
	if (err == -EMFILE || err == -ENFILE)
		return error_set(error, err, "cannot %s: %m\nRaise the limit: ulimit -n 4096",
				 what);
	if (err == -ENOMEM)
		return error_set(error, err, "cannot %s: %m\nRaise pybpf's memory limit.", what);
	return error_set(
		error, err,
		"cannot %s: %m\npybpf needs Linux 5.10 or later. `pybpf doctor` says more, and --verbose has the kernel's own words.",
		what);
}

int refusal_explain_perf(int err, struct error *error)
{
	if (err == -EPERM || err == -EACCES || seccomp_refuses(SYS_perf_event_open))
		return error_set(error, err, "not permitted to open a perf event: %s",
				 obstacle_to_perf().text);
	return refusal_explain(err, "open a perf event", error);
}
