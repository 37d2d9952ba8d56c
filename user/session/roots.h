/* Notices when the last of the processes that the user named has exited. */
#pragma once

#include "kernel/kernel.h"

struct event_base;

/* With no pids, `gone` is never called. */
struct roots *roots_watch(struct event_base *loop, const pid_list *pids,
			  void (*gone)(void *context), void *context);
void roots_free(struct roots *roots);

/* Whether all have exited. NULL is allowed. */
bool roots_are_gone(const struct roots *roots);

/* After a command has exited: says which of its descendants still run, and how to follow them. */
void roots_mention_orphans(const struct kernel *kernel);
