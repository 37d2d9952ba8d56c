/* Runs a command to which bpf() answers as a kernel does that does not know what is asked. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* With other values of these, it imitates a seccomp profile instead. */
#ifndef CALL
#define CALL SYS_bpf
#define ANSWER EINVAL
#endif

int main(int argc, char **argv)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ANSWER),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (argc > 1 && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		execv(argv[1], argv + 1);
	return 127;
}
