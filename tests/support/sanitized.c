/* Linked into build/sanitized/pybpf alone. */
#include <errno.h>
#include <sanitizer/lsan_interface.h>
#include <unistd.h>

/*
 * To look for leaks, LSan attaches with ptrace and waits for the SIGSTOP that this sends. A SIGCONT
 * discards that signal, and the process then spins for ever. One comes soon after a terminal has
 * hung up, when its shell exits.
 */
int __lsan_is_turned_off(void)
{
	return !isatty(STDIN_FILENO) && errno == EIO;
}
