#include "kernel/obstacle.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/capabilities.h"
#include "target/proc.h"

#define INITIAL_USER_NAMESPACE 0xeffffffd

#define obstacle(...)                                                                              \
	({                                                                                         \
		struct error obstacle_;                                                            \
		error_format(&obstacle_, __VA_ARGS__);                                             \
		obstacle_;                                                                         \
	})

/* The kernel itself rejects arguments that have every bit set before it asks about privileges. */
bool seccomp_refuses(long call)
{
	return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER &&
	       syscall(call, -1L, -1L, -1L, -1L, -1L, -1L) &&
	       (errno == EPERM || errno == EACCES || errno == ENOSYS);
}

bool in_user_namespace(void)
{
	uint32_t own = proc_namespace(getpid(), "user");

	return own && own != INITIAL_USER_NAMESPACE;
}

/* `names` has one, or two with "and" between them. Root lacks some only where it is confined. */
static struct error lack_of(const char *names)
{
	return obstacle(
		"pybpf lacks %s\n%s", names,
		geteuid() && !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
			? "Run it with sudo, or grant it that."
			: "Grant that in its unit or container, or run it with sudo outside.");
}

static struct error lack_of_either(bool has_one, const char *one, bool has_other, const char *other)
{
	if (has_one || has_other)
		return lack_of(has_one ? other : one);
	return lack_of(obstacle("%s and %s", one, other).text);
}

struct error obstacle_of_seccomp(const char *call)
{
	return obstacle(
		"a seccomp filter refuses %s(2)\n"
		"Allow that call in the container's seccomp profile or the unit's SystemCallFilter.%s",
		call,
		has_capability(CAP_SYS_ADMIN) || !strcmp(call, "process_vm_readv")
			? ""
			: " The default profiles of Docker, Podman and CRI-O allow it with CAP_SYS_ADMIN.");
}

/* No module lets us ask, so this is what is left when all else has been ruled out. */
static struct error security_module(void)
{
	char label[128] = "";

	proc_read(getpid(), "attr/current", label, sizeof(label));
	label[strcspn(label, "\n")] = '\0';
	return obstacle(
		"no capability is missing, so a security module such as AppArmor or SELinux refuses%s%s\n"
		"Its log has the rule: journalctl -g 'DENIED|avc:'. In a container, use --security-opt apparmor=unconfined or label=disable.",
		*label ? "; pybpf's label is " : "", label);
}

static struct error obstacle_to_call(long call, const char *name)
{
	if (!may_load_programs())
		return lack_of_either(has_capability(CAP_BPF), "CAP_BPF",
				      has_capability(CAP_PERFMON), "CAP_PERFMON");
	if (in_user_namespace())
		return obstacle(
			"pybpf is in a user namespace, whose capabilities do not count for BPF\n"
			"Run it on the host, or in a container that shares the host's users: --userns=host");
	return seccomp_refuses(call) ? obstacle_of_seccomp(name) : security_module();
}

struct error obstacle_to_bpf(void)
{
	return obstacle_to_call(SYS_bpf, "bpf");
}

struct error obstacle_to_perf(void)
{
	long paranoia = proc_setting("/proc/sys/kernel/perf_event_paranoid", -1);

	if (paranoia > 2 && may_load_programs() && !has_capability(CAP_SYS_ADMIN) &&
	    !in_user_namespace() && !seccomp_refuses(SYS_perf_event_open))
		return obstacle(
			"kernel.perf_event_paranoid is %ld, and at that this kernel demands CAP_SYS_ADMIN\n"
			"Grant that as well, or lower the setting: sudo sysctl kernel.perf_event_paranoid=2",
			paranoia);
	return obstacle_to_call(SYS_perf_event_open, "perf_event_open");
}

static struct error obstacle_to_access(void)
{
	bool may_trace = has_capability(CAP_SYS_PTRACE);
	bool may_read = has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE);

	if (proc_setting("/proc/sys/kernel/yama/ptrace_scope", 0) == 3)
		return obstacle(
			"kernel.yama.ptrace_scope is 3, which holds until a reboot\n"
			"Lower it to 2 and reboot. To find where it is set: grep -r ptrace_scope /etc/sysctl*");
	if (!may_trace || !may_read)
		return lack_of_either(may_trace, "CAP_SYS_PTRACE", may_read, "CAP_DAC_READ_SEARCH");
	if (seccomp_refuses(SYS_process_vm_readv))
		return obstacle_of_seccomp("process_vm_readv");
	if (in_user_namespace())
		return obstacle(
			"pybpf is in a user namespace, whose capabilities do not count outside it\n"
			"Run it on the host, or in a container that shares the host's users: --userns=host");
	return security_module();
}

struct error obstacle_to_reading(int err)
{
	if (err == -EPERM || err == -EACCES)
		return obstacle_to_access();
	if (err == -ESTALE && !may_open_mapped_files())
		return obstacle("its interpreter's file is no longer at its path, and %s",
				lack_of("CAP_CHECKPOINT_RESTORE").text);
	if (err == -EMFILE || err == -ENFILE)
		return obstacle("pybpf has too many files open\nRaise the limit: ulimit -n 4096");
	return obstacle("its interpreter's file cannot be opened: %s", strerror(-err));
}
