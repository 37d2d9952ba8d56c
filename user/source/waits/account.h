/* Makes samples and events of waits, so that no part of one is counted twice. */
#pragma once

#include "source/source.h"
#include "source/waits/reason.h"

/* A thread's time off the CPU: blocked from the start, and then in the run queue to the end. */
struct wait {
	struct sample sample; /* for its stack and its thread */
	struct blocking_call call;
	uint64_t start_ns, woken_ns, end_ns;
	uint64_t id; /* its start as the kernel has it, or 0 if that did not see it begin */
};

struct wait_account *wait_account_new(struct source_host *host);
void wait_account_free(struct wait_account *account);

void wait_account_ended(struct wait_account *account, const struct wait *wait);

/* Counts a wait up to its `end_ns`, although it goes on. If the run has ended, it is reported. */
void wait_account_ongoing(struct wait_account *account, const struct wait *wait, bool run_ended);

/* Call it after each pass over the ongoing waits. It forgets those whose end was never told. */
void wait_account_expire(struct wait_account *account);
