/*
 * The least that any sampler on a perf event can cost: the same event, with an empty program.
 *
 *   floor HZ PID    one event that follows a task and its children, as `pybpf record -p` uses
 *   floor HZ        one event on each CPU, as `pybpf record -a` uses
 *
 * It runs until SIGINT.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int load_empty_program(void)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = 0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "floor", "Dual MIT/GPL", return_zero,
				    sizeof(return_zero) / sizeof(*return_zero), NULL);

	if (program < 0)
		err(1, "cannot load the program");
	return program;
}

static void attach(int program, long rate, int pid, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000000 / rate,
		.inherit = pid > 0,
	};
	int event = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);

	if (event < 0 && errno == ENODEV) /* the CPU is offline */
		return;
	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program))
		err(1, "cannot attach to the perf event");
}

int main(int argc, char **argv)
{
	long rate = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	int program, received;
	sigset_t stop;

	if (rate <= 0 || argc > 3)
		errx(2, "usage: floor HZ [PID]");
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	program = load_empty_program();
	if (argc == 3)
		attach(program, rate, strtol(argv[2], NULL, 10), -1);
	for (int cpu = 0; argc == 2 && cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		attach(program, rate, -1, cpu);
	return sigwait(&stop, &received);
}
