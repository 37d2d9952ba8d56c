#include "discover/launch.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/user.h"

/* Someone who types `sudo pybpf record -- python app.py` wants root for pybpf, not for the app. */
static int become_invoker(void)
{
	const struct passwd *user;
	uid_t uid;
	gid_t gid;

	if (!user_behind_sudo(&uid, &gid))
		return 0;
	user = getpwuid(uid);
	if (user) {
		setenv("HOME", user->pw_dir, true);
		setenv("USER", user->pw_name, true);
		setenv("LOGNAME", user->pw_name, true);
	}
	if (user ? initgroups(user->pw_name, gid) : setgroups(0, NULL))
		return -1;
	return setgid(gid) || setuid(uid) ? -1 : 0;
}

static void __attribute__((noreturn)) run_child(char **command, int gate, sighandler_t on_child)
{
	sigset_t none;
	char go;
	int err;

	signal(SIGCHLD, on_child);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (read(gate, &go, 1) != 1)
		_exit(1);
	if (!become_invoker())
		execvp(command[0], command);
	err = errno;
	_exit(write(gate, &err, sizeof(err)) < 0 ? 126 : 127);
}

int launch_prepare(struct launch *launch, char **command, struct error *error)
{
	/* While it is ignored, the kernel throws a child's status away. */
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	int ends[2], pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_set(error, -errno, "cannot start %s: %m", command[0]);
	pid = fork();
	if (!pid) {
		close(ends[0]);
		run_child(command, ends[1], on_child);
	}
	if (pid < 0) {
		int err = error_set(error, -errno, "cannot start %s: %m", command[0]);

		close(ends[0]);
		close(ends[1]);
		return err;
	}
	close(ends[1]);
	*launch = (struct launch){ command, pid, ends[0] };
	return 0;
}

int launch_release(struct launch *launch, struct error *error)
{
	int err = 0;

	if (send(launch->gate, "", 1, MSG_NOSIGNAL) < 0)
		err = errno;
	else if (TEMP_FAILURE_RETRY(read(launch->gate, &err, sizeof(err))) != sizeof(err))
		err = 0;
	close(launch->gate);
	launch->gate = -1;
	if (err == ENOENT)
		return error_set(
			error, -err,
			"%s: command not found\nCheck its spelling. sudo has a PATH of its own, so you may need the whole path.",
			launch->command[0]);
	if (err)
		return error_set(
			error, -err,
			"cannot run %s: %m\nCheck that it is a program that you may execute.",
			launch->command[0]);
	return 0;
}

int launch_wait(struct launch *launch)
{
	static const int signals[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	sigset_t wanted, before;
	int status = 0;
	siginfo_t info;

	if (!launch->pid)
		return 0;
	if (launch->gate >= 0)
		close(launch->gate);
	sigemptyset(&wanted);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&wanted, signals[i]);
	sigprocmask(SIG_BLOCK, &wanted, &before);

	/* What the terminal sends goes to the whole group, and has reached the child already. */
	while (!waitpid(launch->pid, &status, WNOHANG))
		if (sigwaitinfo(&wanted, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_code != SI_KERNEL)
			kill(launch->pid, info.si_signo);

	sigprocmask(SIG_SETMASK, &before, NULL);
	launch->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
