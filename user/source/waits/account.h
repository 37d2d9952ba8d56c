/* Makes samples and events of waits, so that no part of one is counted twice. */
#pragma once

#include "source/source.h"
#include "source/waits/wait.h"

struct wait_account *wait_account_new(struct source_host *host);
void wait_account_free(struct wait_account *account);

void wait_account_ended(struct wait_account *account, struct wait *wait);

/* Counts a wait up to its `end_ns`, although it goes on. If the run has ended, it is reported. */
void wait_account_ongoing(struct wait_account *account, struct wait *wait, bool run_ended);

/* Call it after each pass over the ongoing waits. It forgets those whose end was never told. */
void wait_account_expire(struct wait_account *account);

/* The events that are held back, in case their waits go on. */
struct series_set *wait_account_series(const struct wait_account *account);
