#include "cmd/doctor_checks.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/doctor_features.h"
#include "cmd/dump_session.h"
#include "discover/survey.h"
#include "kernel/capabilities.h"
#include "kernel/features.h"
#include "kernel/obstacle.h"
#include "kernel/perf_syscall.h"
#include "kernel/refusal.h"
#include "print/process.h"
#include "target/cgroup.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc
#define RATE 499 /* record's */

#define AS_ROOT "Run it as root: sudo pybpf ..."
#define GRANT_IT                                                                                   \
	"Grant that: --cap-add for a container, or AmbientCapabilities and CapabilityBoundingSet for a unit."
#define IN_A_CONTAINER "Give the container the host's view: docker run --privileged --pid=host ..."
#define WHICH_FILE                                                                                 \
	"The README lists the interpreters that pybpf reads. To see which file it is: pybpf ps --verbose"
#define LIST_THEM "List the Python processes: pybpf ps"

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

static char *privileges_remedy(void)
{
	char program[PATH_MAX] = "", *remedy, *shown;

	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
		return xstrdup(GRANT_IT);
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		strcpy(program, "$(command -v pybpf)");
	shown = text_printable(program);
	remedy = xasprintf(
		"%s\nOr let all who may run this file read any process: sudo setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_checkpoint_restore+ep %s",
		geteuid() ? AS_ROOT : GRANT_IT, shown);
	free(shown);
	return remedy;
}

/* The gravest comes first, and the first that is missing says what is lost. */
static void check_privileges(struct result *result)
{
	static const struct {
		const char *name;
		int capability, or_else;
		const char *loss;
	} needs[] = {
		{ " CAP_BPF", CAP_BPF, CAP_SYS_ADMIN, "" },
		{ " CAP_PERFMON", CAP_PERFMON, CAP_SYS_ADMIN, "" },
		{ " CAP_SYS_PTRACE", CAP_SYS_PTRACE, CAP_SYS_PTRACE,
		  ", so it cannot read other users' processes" },
		{ " CAP_DAC_READ_SEARCH", CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE,
		  ", so it cannot read other users' processes" },
		{ " CAP_CHECKPOINT_RESTORE", CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN,
		  ", so it cannot read a process whose libpython has been replaced" },
		{ " CAP_SYSLOG", CAP_SYSLOG, CAP_SYSLOG, ", so kernel frames may have no names" },
	};
	const char *loss = NULL;
	char missing[128] = "", *remedy;
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (has_capability(needs[i].capability) || has_capability(needs[i].or_else))
			continue;
		used += snprintf(missing + used, sizeof(missing) - used, "%s", needs[i].name);
		loss = loss ?: needs[i].loss;
	}
	if (!loss)
		return result_pass(result,
				   "it may load BPF programs and read other users' processes");
	remedy = privileges_remedy();
	result_set(result, may_load_programs() ? OUTCOME_WARNING : OUTCOME_FAILED, remedy,
		   "it lacks%s%s", missing, loss);
	free(remedy);
}

static void check_seccomp(struct result *result)
{
	static const struct {
		long number;
		const char *name;
	} calls[] = {
		{ SYS_bpf, "bpf" },
		{ SYS_perf_event_open, "perf_event_open" },
		{ SYS_process_vm_readv, "process_vm_readv" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		struct error obstacle = obstacle_of_seccomp(calls[i].name);

		/* Without privileges, some kernels refuse before they look at the arguments. */
		if (may_load_programs() && seccomp_refuses(calls[i].number))
			return result_set_error(result, OUTCOME_FAILED, &obstacle);
	}
	result_pass(result, "no filter stands in the way");
}

static void check_lockdown(struct result *result)
{
	if (kernel_is_confidential())
		result_fail(result, LOCKDOWN_REMEDY, LOCKDOWN_CAUSE);
	else
		result_pass(result, "the kernel reports none that stands in the way");
}

static void check_perf(struct result *result)
{
	long limit = proc_setting("/proc/sys/kernel/perf_event_max_sample_rate", LONG_MAX);
	int err = perf_try();
	struct error error;

	if (err == -ENOSYS && !seccomp_refuses(SYS_perf_event_open))
		result_fail(result, "Boot a kernel built with CONFIG_PERF_EVENTS=y.",
			    "this kernel has no perf events");
	else if (err && refusal_explain_perf(err, &error))
		result_set_error(result, OUTCOME_FAILED, &error);
	else if (limit < RATE)
		result_warn(result, "Raise it: sudo sysctl kernel.perf_event_max_sample_rate=20000",
			    "the kernel allows only %ld samples a second", limit);
	else
		result_pass(result, "the CPU clock can be sampled, up to %ld times a second",
			    limit);
}

static void check_namespaces(struct result *result)
{
	if (!proc_is_ours())
		result_fail(result, "Mount one that does: sudo mount -t proc proc /proc",
			    "/proc does not show pybpf's own pid namespace");
	else if (in_user_namespace())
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
		{ "kernel", check_kernel },	    { "btf", check_btf },
		{ "privileges", check_privileges }, { "seccomp", check_seccomp },
		{ "lockdown", check_lockdown },	    { "perf", check_perf },
		{ "namespaces", check_namespaces }, { "cgroups", check_cgroups },
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		checks[i].run(result_add(results, checks[i].name));
	/* It could only fail again, and say less. */
	if (!results_have_failure(results))
		doctor_check_features(results);
}

static void judge_problem(struct result *result, const struct survey *survey, const char *what)
{
	const struct process *process = &survey->process;
	struct error error;

	if (survey->verdict == VERDICT_FORBIDDEN)
		error_format(&error, "process %d, %s: %s: %s", process->pid, what, process->problem,
			     obstacle_to_reading(-EPERM).text);
	else
		error_format(&error, "process %d, %s: %s\n%s", process->pid, what, process->problem,
			     process->runtime ? WHICH_FILE : LIST_THEM);
	result_set_error(result, OUTCOME_FAILED, &error);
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
		judge_problem(result, &survey, what);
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
