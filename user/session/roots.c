#include "session/roots.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"

/* Helpers such as multiprocessing's resource tracker end a moment after their parent. */
#define ORPHAN_LOOKS 20
#define ORPHAN_PAUSE_US 10000
#define ORPHANS_NAMED 4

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

bool roots_are_gone(const struct roots *roots)
{
	return roots && !roots->alive;
}

void roots_mention_orphans(const struct kernel *kernel)
{
	char options[ORPHANS_NAMED * sizeof(" -p 2147483647")], *end = options;
	pid_list orphans = { 0 };

	for (int look = 0; look < ORPHAN_LOOKS && (!look || orphans.count); look++) {
		if (look)
			usleep(ORPHAN_PAUSE_US);
		orphans.count = 0;
		kernel_list_members(kernel, &orphans);
	}
	for (size_t at = 0; at < MIN(orphans.count, ORPHANS_NAMED); at++)
		end += sprintf(end, " -p %d", orphans.items[at]);
	if (orphans.count)
		log_info(
			"the command has exited, and left %zu descendant%s running\nTo follow %s, run pybpf with%s%s, or keep the command in the foreground.",
			orphans.count, orphans.count == 1 ? "" : "s",
			orphans.count == 1 ? "it" : "them", options,
			orphans.count > ORPHANS_NAMED ? " and so on" : "");
	vec_release(&orphans);
}
