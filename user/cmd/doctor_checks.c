#include "cmd/doctor_checks.h"

#include <limits.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/doctor_features.h"
#include "cmd/dump_session.h"
#include "discover/survey.h"
#include "kernel/features.h"
#include "kernel/refusal.h"
#include "print/process.h"
#include "target/cgroup.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc
#define INITIAL_USER_NAMESPACE 0xeffffffd
#define RATE 499 /* record's */

#define AS_ROOT "Run it as root: sudo pybpf ..."
#define IN_A_CONTAINER "Give the container the host's view: docker run --privileged --pid=host ..."
#define LIST_THEM "List the Python processes: pybpf ps"

static long read_setting(const char *path, long otherwise)
{
	FILE *file = fopen(path, "re");
	char line[32];
	long value = file && fgets(line, sizeof(line), file) ? strtol(line, NULL, 10) : otherwise;

	if (file)
		fclose(file);
	return value;
}

static void check_kernel(struct result *result)
{
	struct utsname system;

	uname(&system);
	if (kernel_is_too_old())
		result_fail(result, TOO_OLD_REMEDY, "Linux %s: " TOO_OLD_CAUSE, system.release);
	else
		result_pass(result, "Linux %s on %s, with pages of %ld KB", system.release,
			    system.machine, sysconf(_SC_PAGESIZE) / 1024);
}

static void check_btf(struct result *result)
{
	struct error error;

	if (!btf_check(&error))
		result_pass(result, "%s", btf_path());
	else if (strcmp(btf_path(), BTF_PATH) != 0)
		result_set_error(result, OUTCOME_FAILED, &error);
	else if (access("/sys/kernel", F_OK))
		result_fail(result, "Mount it: sudo mount -t sysfs sysfs /sys",
			    "/sys is not mounted");
	else
		result_fail(
			result,
			"Give its types with --btf FILE, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y. To see: grep BTF /boot/config-$(uname -r)",
			"this kernel has no BTF: " BTF_PATH " is missing");
}

static void check_privileges(struct result *result)
{
	static const struct {
		const char *name;
		int capability, or_else;
	} needs[] = {
		{ " CAP_BPF", CAP_BPF, CAP_SYS_ADMIN },
		{ " CAP_PERFMON", CAP_PERFMON, CAP_SYS_ADMIN },
		{ " CAP_SYS_PTRACE", CAP_SYS_PTRACE, CAP_SYS_PTRACE },
		{ " CAP_DAC_READ_SEARCH", CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE },
	};
	char missing[128] = "", program[PATH_MAX] = "", *remedy, *shown;
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		if (!has_capability(needs[i].capability) && !has_capability(needs[i].or_else))
			used += snprintf(missing + used, sizeof(missing) - used, "%s",
					 needs[i].name);
	if (!used)
		return result_pass(result,
				   "it may load BPF programs and read other users' processes");
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		strcpy(program, "$(command -v pybpf)");
	shown = text_printable(program);
	remedy = xasprintf(
		"%s\nOr let all who may run this file read any process: sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search+ep %s",
		geteuid() ? AS_ROOT : IN_A_CONTAINER, shown);
	result_set(result, may_load_programs() ? OUTCOME_WARNING : OUTCOME_FAILED, remedy,
		   "it lacks%s%s", missing,
		   may_load_programs() ? ", so it cannot read other users' processes" : "");
	free(remedy);
	free(shown);
}

static void check_lockdown(struct result *result)
{
	if (kernel_is_confidential())
		result_fail(result, LOCKDOWN_REMEDY, LOCKDOWN_CAUSE);
	else
		result_pass(result, "the kernel reports none that stands in the way");
}

static int try_perf_event(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S / RATE,
		.disabled = true,
	};
	int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : close(fd);
}

static void check_perf(struct result *result)
{
	long paranoia = read_setting("/proc/sys/kernel/perf_event_paranoid", -1);
	long limit = read_setting("/proc/sys/kernel/perf_event_max_sample_rate", LONG_MAX);
	int err = try_perf_event();

	if (err == -ENOSYS)
		result_fail(result, "Boot a kernel built with CONFIG_PERF_EVENTS=y.",
			    "this kernel has no perf events");
	else if (err && !may_load_programs())
		result_fail(result, AS_ROOT, "cannot open a perf event: %s", strerror(-err));
	else if (err && paranoia > 2 && !has_capability(CAP_SYS_ADMIN))
		result_fail(result, "Lower it: sudo sysctl kernel.perf_event_paranoid=2",
			    "perf_event_paranoid is %ld, which CAP_PERFMON does not override",
			    paranoia);
	else if (err)
		result_fail(result, IN_A_CONTAINER, "cannot open a perf event: %s", strerror(-err));
	else if (limit < RATE)
		result_warn(result, "Raise it: sudo sysctl kernel.perf_event_max_sample_rate=20000",
			    "the kernel allows only %ld samples a second", limit);
	else
		result_pass(result, "the CPU clock can be sampled, up to %ld times a second",
			    limit);
}

static void check_namespaces(struct result *result)
{
	uint32_t user = proc_namespace(getpid(), "user");

	if (!proc_is_ours())
		result_fail(result, "Mount one that does: sudo mount -t proc proc /proc",
			    "/proc does not show pybpf's own pid namespace");
	else if (user && user != INITIAL_USER_NAMESPACE)
		result_fail(
			result,
			"Run it on the host, or in a container that shares the host's users: docker run --userns=host --privileged --pid=host ...",
			"it is in a user namespace, whose capabilities do not count for BPF");
	else if (proc_namespace(getpid(), "pid") != INITIAL_PID_NAMESPACE)
		result_warn(result, IN_A_CONTAINER,
			    "it is in a pid namespace, and sees only the processes in that");
	else
		result_pass(result, "it sees every process of the machine");
}

static void check_cgroups(struct result *result)
{
	if (cgroup_mount())
		result_pass(result, "v2 is at %s", cgroup_mount());
	else
		result_warn(
			result, "Mount it: sudo mount -t cgroup2 none /sys/fs/cgroup",
			"no v2 hierarchy is mounted, so --cgroup, --container and --unit cannot work");
}

void doctor_check_machine(result_list *results)
{
	static const struct {
		const char *name;
		void (*run)(struct result *result);
	} checks[] = {
		{ "kernel", check_kernel },
		{ "btf", check_btf },
		{ "privileges", check_privileges },
		{ "lockdown", check_lockdown },
		{ "perf", check_perf },
		{ "namespaces", check_namespaces },
		{ "cgroups", check_cgroups },
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		checks[i].run(result_add(results, checks[i].name));
	/* It could only fail again, and say less. */
	if (!results_have_failure(results))
		doctor_check_features(results);
}

static const char *remedy_for(enum verdict verdict)
{
	if (verdict == VERDICT_REFUSED)
		return "The README lists the interpreters that pybpf reads. To see which file it is: pybpf ps --verbose";
	if (verdict != VERDICT_FORBIDDEN)
		return LIST_THEM;
	if (read_setting("/proc/sys/kernel/yama/ptrace_scope", 0) == 3)
		return "Yama forbids it until a reboot. Find the setting, lower it to 2, and reboot: grep -r ptrace_scope /etc/sysctl*";
	return geteuid() ? AS_ROOT : IN_A_CONTAINER;
}

static void check_target(struct result *result, int pid)
{
	struct discovery *discovery = discovery_new(NULL);
	const struct process *process;
	struct survey survey;
	char *what;

	survey_take(discovery, pid, &survey);
	process = &survey.process;
	what = process->runtime ? process_describe_runtime(process) : xstrdup(process->name ?: "?");
	if (process->problem)
		result_fail(result, remedy_for(survey.verdict), "process %d, %s: %s", pid, what,
			    process->problem);
	else if (process->traits & TRAIT_UNTESTED)
		result_warn(result, "Upgrade pybpf.", "process %d runs %s, newer than this pybpf",
			    pid, what);
	else
		result_pass(result, "process %d runs %s", pid, what);
	free(what);
	survey_release(&survey);
	discovery_free(discovery);
}

static void judge_stacks(struct result *result, const thread_view_list *threads)
{
	const char *advice = "See which: pybpf dump -p PID";
	const struct thread_view *flawed = NULL;
	size_t read = 0;

	vec_for_each(threads, thread) {
		read += !!thread->sample.stack.depth;
		flawed = thread->problem ? thread : flawed;
	}
	if (flawed)
		result_set(result, read ? OUTCOME_WARNING : OUTCOME_FAILED, advice,
			   "the stack of thread %d was %s", flawed->sample.tid, flawed->problem);
	else if (!read)
		result_warn(result, advice, "no thread is in a Python frame just now");
	else
		result_pass(result, "read from %zu thread%s", read, read == 1 ? "" : "s");
}

static void check_stacks(struct result *result, int pid)
{
	struct session_options options = {
		.targets = { .pids = { &pid, 1, 1 }, .no_children = true },
	};
	struct error error;
	struct dump_session *taken = dump_session_take(&options, &error);

	if (taken)
		judge_stacks(result, dump_session_threads(taken));
	else
		result_set_error(result, OUTCOME_FAILED, &error);
	dump_session_free(taken);
}

void doctor_check_process(result_list *results, int pid)
{
	struct result *result = result_add(results, "target");
	struct error error;

	if (targets_check_pids(&(struct targets){ .pids = { &pid, 1, 1 } }, &error))
		return result_set_error(result, OUTCOME_FAILED, &error);
	check_target(result, pid);
	if (!results_have_failure(results))
		check_stacks(result_add(results, "stacks"), pid);
}
