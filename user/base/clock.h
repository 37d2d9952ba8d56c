/* Time, in nanoseconds. */
#pragma once

#include <sys/time.h>
#include <time.h>

#include "base/util.h"

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define NS_PER_DAY (86400 * NS_PER_S)

/* The clock of samples and events: CLOCK_MONOTONIC as BPF has it, outside any time namespace. */
uint64_t clock_now(void);

/* A time of clock_now(), for a call that waits until CLOCK_MONOTONIC has reached it. */
struct timespec clock_deadline(uint64_t time_ns);

/* The CPU time of the calling thread, to ration costly work by. */
uint64_t clock_thread_cpu(void);

/* Since the epoch. */
uint64_t clock_wall(void);

/* Reads 1.5s, 250ms, 5min, 1h30m, "2 Weeks" and the like; a bare number is in seconds. */
bool duration_parse(const char *text, uint64_t *ns);

/* Three significant digits and a unit: 412ms, 1.50s. It lasts to the end of the expression. */
#define duration_text(ns) (duration_format(ns).text)

struct duration_buffer {
	char text[24];
};

struct duration_buffer duration_format(uint64_t ns);
struct timeval duration_to_timeval(uint64_t ns);
