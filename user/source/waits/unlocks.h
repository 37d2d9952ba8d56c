/* The holder of a mutex is the thread that wakes its waiter, and the kernel takes its stack then.
 */
#pragma once

#include "source/source.h"
#include "source/waits/wait.h"

struct unlocks *unlocks_new(void);
void unlocks_free(struct unlocks *unlocks);

/* Keeps a record of TRIGGER_UNLOCK until the thread that it woke tells of its wait. */
void unlocks_take(struct unlocks *unlocks, const struct source_record *record);

/* Who held the mutex, and where. It is lent until either the history or this is next changed. */
struct thread_stack unlocks_holder(const struct unlocks *unlocks, const struct history *history,
				   const struct wait *wait);
