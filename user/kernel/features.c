#include "kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/btf.h"
#include "kernel/obstacle.h"

#define SET(to, value)                                                                             \
	{                                                                                          \
		.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = (to), .imm = (value)               \
	}
#define ADD(to, value)                                                                             \
	{                                                                                          \
		.code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = (to), .imm = (value)               \
	}
#define COPY(to, from)                                                                             \
	{                                                                                          \
		.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = (to), .src_reg = (from)            \
	}
#define CALL(helper)                                                                               \
	{                                                                                          \
		.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper                               \
	}
#define EXIT                                                                                       \
	{                                                                                          \
		.code = BPF_JMP | BPF_EXIT                                                         \
	}

/* Loads these instructions, and gives a descriptor or a negative errno. */
#define LOAD(...)                                                                                  \
	({                                                                                         \
		const struct bpf_insn code[] = { __VA_ARGS__, SET(BPF_REG_0, 0), EXIT };           \
		bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code, ARRAY_SIZE(code),   \
			      NULL);                                                               \
	})

/* The errno of an attempt to get a descriptor, or 0. */
static int outcome(int fd)
{
	return fd < 0 ? fd : close(fd);
}

/* The flag came with 5.10, and is the newest thing that we cannot do without. */
bool kernel_is_too_old(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_INNER_MAP);
	int err = outcome(
		bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int), sizeof(int), 1, &options));

	return err == -EINVAL || (err == -ENOSYS && !seccomp_refuses(SYS_bpf));
}

static bool securityfs_says_confidential(void)
{
	FILE *file = fopen("/sys/kernel/security/lockdown", "re");
	char modes[128];
	bool locked =
		file && fgets(modes, sizeof(modes), file) && strstr(modes, "[confidentiality]");

	if (file)
		fclose(file);
	return locked;
}

/* A container seldom has securityfs. In lockdown the verifier does not know the helper. */
bool kernel_is_confidential(void)
{
	return securityfs_says_confidential() ||
	       (outcome(LOAD(COPY(BPF_REG_1, BPF_REG_10), ADD(BPF_REG_1, -8), SET(BPF_REG_2, 8),
			     SET(BPF_REG_3, 0), CALL(probe_read_kernel))) == -EINVAL &&
		!kernel_is_too_old());
}

bool kernel_has_tracepoint(const char *name)
{
	int program = LOAD(SET(BPF_REG_1, 0));
	bool attaches = program >= 0 && !outcome(bpf_raw_tracepoint_open(name, program));

	outcome(program);
	return attaches;
}

bool kernel_gives_registers(void)
{
	return btf_is_built_in() && !outcome(LOAD(CALL(get_current_task_btf),
						  COPY(BPF_REG_1, BPF_REG_0), CALL(task_pt_regs)));
}

/* The accounting has no mark of its own. This helper came in the release that changed it. */
bool kernel_counts_locked_memory(void)
{
	return !libbpf_probe_bpf_helper(BPF_PROG_TYPE_SOCKET_FILTER, BPF_FUNC_ktime_get_coarse_ns,
					NULL);
}
