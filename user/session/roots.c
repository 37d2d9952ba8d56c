#include "session/roots.h"

#include <event2/event.h>
#include <sys/syscall.h>
#include <unistd.h>

struct roots {
	VEC(struct event *) exits;
	size_t alive;
	void (*gone)(void *context);
	void *context;
};

static void on_exit_of_one(evutil_socket_t fd, short what, void *context)
{
	struct roots *roots = context;

	if (!--roots->alive)
		roots->gone(roots->context);
}

static struct event *watch_one(struct roots *roots, struct event_base *loop, int pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);
	struct event *exit;

	if (fd >= 0) {
		exit = event_new(loop, fd, EV_READ, on_exit_of_one, roots);
		event_add(exit, NULL);
	} else {
		/* It has exited already. */
		exit = evtimer_new(loop, on_exit_of_one, roots);
		evtimer_add(exit, &(struct timeval){ 0 });
	}
	return exit;
}

struct roots *roots_watch(struct event_base *loop, const pid_list *pids,
			  void (*gone)(void *context), void *context)
{
	struct roots *roots = xmalloc(sizeof(*roots));

	*roots = (struct roots){ .alive = pids->count, .gone = gone, .context = context };
	vec_for_each(pids, pid)
		vec_push(&roots->exits, watch_one(roots, loop, *pid));
	return roots;
}

void roots_free(struct roots *roots)
{
	if (!roots)
		return;
	vec_for_each(&roots->exits, exit) {
		int fd = event_get_fd(*exit);

		event_free(*exit);
		if (fd >= 0)
			close(fd);
	}
	vec_release(&roots->exits);
	free(roots);
}
