#include "sample/refusal.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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

bool kernel_is_confidential(void)
{
	FILE *file = fopen("/sys/kernel/security/lockdown", "re");
	char modes[128];
	bool locked =
		file && fgets(modes, sizeof(modes), file) && strstr(modes, "[confidentiality]");

	if (file)
		fclose(file);
	return locked;
}

/* The flag came with 5.10, and is the newest thing that we cannot do without. */
static bool kernel_is_too_old(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int), sizeof(int), 1, &options);

	if (fd >= 0)
		close(fd);
	return fd == -EINVAL || fd == -ENOSYS;
}

/* Up to Linux 5.10 maps count as locked memory. libbpf lifts the limit there, if it may. */
static bool is_short_of_locked_memory(void)
{
	struct rlimit limit;

	return may_load_programs() && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	       limit.rlim_cur != RLIM_INFINITY &&
	       libbpf_probe_bpf_helper(BPF_PROG_TYPE_SOCKET_FILTER, BPF_FUNC_ktime_get_coarse_ns,
				       NULL) == 0;
}

int refusal_foresee(struct error *error)
{
	if (!may_load_programs())
		return error_set(error, -EPERM,
				 "not permitted to load BPF programs\n" PRIVILEGES_REMEDY);
	if (kernel_is_confidential())
		return error_set(error, -EPERM, LOCKDOWN_CAUSE "\n" LOCKDOWN_REMEDY);
	if (kernel_is_too_old())
		return error_set(error, -ENOSYS,
				 "this kernel is too old, or was built without BPF\n"
				 "pybpf needs Linux 5.10 or later, with CONFIG_BPF_SYSCALL=y.");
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
