#include "session/members.h"

#define LISTINGS_MAX 8

/* The kernel adds the children of members, so a listing that brings no news is complete. */
void members_list(pid_list *members, const struct targets *targets, int cgroup_fd, int command,
		  struct kernel *kernel)
{
	bool news = true;

	vec_for_each(&targets->pids, pid)
		kernel_add_member(kernel, *pid);
	for (int listings = 0; news && listings < LISTINGS_MAX; listings++) {
		members->count = 0;
		targets_list(targets, cgroup_fd, members);
		if (command)
			vec_push(members, command);
		news = false;
		vec_for_each(members, pid)
			news |= targets_are_members(targets) && kernel_add_member(kernel, *pid);
	}
}
