/* Running totals for each service, of which there are boundedly many. */
#pragma once

#include <signal.h>

#include "base/clock.h"
#include "base/vec.h"

#define SERVICES_MAX 256
#define SERVICE_OTHER "[other]"

/*
 * How long a service's totals outlast its last process, and how long at least when room is
 * short.
 */
#define SERVICE_KEEP_NS (3600 * NS_PER_S)
#define SERVICE_KEEP_MIN_NS (300 * NS_PER_S)

struct service_totals {
	char *service;
	size_t processes;
	uint64_t left_ns; /* when one last ended */
	uint64_t cpu_ns, gil_wait_ns, collector_ns;
	uint32_t deaths[NSIG]; /* by signal, and at 0 those by the OOM killer */
};

/* All zeroes is an empty one. */
struct service_table {
	VEC(struct service_totals *) totals;
};

/* Counts a process in. Its totals last at least until services_leave(). */
struct service_totals *services_enter(struct service_table *services, const char *service,
				      uint64_t now_ns);
void services_leave(struct service_totals *totals, uint64_t now_ns);

/* Drops the services that have had no process for `idle_ns`. */
void services_expire(struct service_table *services, uint64_t idle_ns, uint64_t now_ns);
void services_release(struct service_table *services);
