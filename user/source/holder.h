/* Who had the GIL while another thread waited for it, by the samples of that time. */
#pragma once

#include "aggregate/history.h"

/* The tid is 0 if no sample shows one. The stack is lent by the history. */
struct thread_stack gil_holder_find(const struct history *history, const struct thread_event *wait,
				    uint32_t interpreter);
