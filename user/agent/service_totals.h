/* Running totals for each service, of which there are boundedly many. */
#pragma once

#include "base/clock.h"
#include "base/vec.h"

#define LEDGER_SERVICES_MAX 256
#define LEDGER_OVERFLOW "[other]"

/*
 * How long a service's totals outlast its last process, and how long at least when room is
 * short.
 */
#define LEDGER_KEEP_NS (3600 * NS_PER_S)
#define LEDGER_KEEP_MIN_NS (300 * NS_PER_S)

struct account {
	char *service;
	size_t processes;
	uint64_t left_ns; /* when one last ended */
	uint64_t cpu_ns, gil_wait_ns, collector_ns;
};

/* All zeroes is an empty one. */
struct ledger {
	VEC(struct account *) accounts;
};

/* Counts a process in. The account lasts at least until ledger_leave(). */
struct account *ledger_enter(struct ledger *ledger, const char *service, uint64_t now_ns);
void ledger_leave(struct account *account, uint64_t now_ns);

/* Drops the services that have had no process for `idle_ns`. */
void ledger_expire(struct ledger *ledger, uint64_t idle_ns, uint64_t now_ns);
void ledger_release(struct ledger *ledger);
