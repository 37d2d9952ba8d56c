#include "kernel/refusal.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/features.h"

#define PRIVILEGES_REMEDY                                                                          \
	"Run it with sudo, or grant it CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH."

bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & (1U << capability % 32);
}

bool may_load_programs(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

/* libbpf has lifted the limit already, if it may. */
static bool is_short_of_locked_memory(void)
{
	struct rlimit limit;

	return may_load_programs() && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	       limit.rlim_cur != RLIM_INFINITY && kernel_counts_locked_memory();
}

int refusal_foresee(struct error *error)
{
	if (!may_load_programs())
		return error_set(error, -EPERM,
				 "not permitted to load BPF programs\n" PRIVILEGES_REMEDY);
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
		return error_set(
			error, err,
			"not permitted to %s\n" PRIVILEGES_REMEDY
			"\nIn a container, they must be the host's own. `pybpf doctor` says more.",
			what);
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
