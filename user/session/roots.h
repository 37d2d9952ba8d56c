/* Notices when the last of the processes that the user named has exited. */
#pragma once

#include "target/proc.h"

struct event_base;

/* With no pids, `gone` is never called. */
struct roots *roots_watch(struct event_base *loop, const pid_list *pids,
			  void (*gone)(void *context), void *context);
void roots_free(struct roots *roots);
