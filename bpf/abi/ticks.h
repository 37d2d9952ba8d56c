/*
 * When a sample is due. Evenly spaced ticks would give work that has the same period all of the
 * samples or none, so no clock here ticks at exactly the rate that was asked for.
 */
#pragma once

#include <linux/types.h>

/* Fractions of 2^32. The multiples of an irrational number spread evenly over the unit interval. */
#define FRACTION_GOLDEN 0x9e3779b9U
#define FRACTION_ROOT_2 0x6a09e667U

/* How many ticks there have been. Each period has one, at another place in it than the last. */
static inline __u64 ticks_until(__u64 time_ns, __u64 period_ns)
{
	__u64 whole = time_ns / period_ns;
	__u64 offset_ns = (__u32)(whole * FRACTION_GOLDEN) * period_ns >> 32;

	return whole + (time_ns - whole * period_ns > offset_ns);
}

/* What a stretch of the wall clock is worth. Adjacent stretches add up exactly. */
static inline __u64 ticks_between(__u64 start_ns, __u64 end_ns, __u64 period_ns)
{
	return ticks_until(end_ns, period_ns) - ticks_until(start_ns, period_ns);
}

/*
 * A perf event cannot vary its period, so each has one that is 3 to 4% too long, and drifts once
 * through the nominal period in this many ticks, and a fraction. The CPUs' differ, so that they do
 * not tick together.
 */
#define DRIFT_TICKS_MIN 24
#define DRIFT_CHOICES 13

static inline __u64 drifting_period(__u64 period_ns, __u32 clock)
{
	__u64 thousandths = clock % 2 ? 618 : 382;

	thousandths += 1000ULL * (DRIFT_TICKS_MIN + clock * 5 % DRIFT_CHOICES);
	return period_ns + period_ns * 1000 / thousandths;
}

/* Clock 0 has the longest. */
static inline __u64 drifting_period_max(__u64 period_ns)
{
	return drifting_period(period_ns, 0);
}

/*
 * What the nth sample of such a clock is worth: 2 just often enough that a count stays worth the
 * nominal period. Carrying the remainder instead would put every 2 at the same phase of the drift.
 */
static inline __u32 drifting_count(__u32 nth, __u64 actual_ns, __u64 period_ns)
{
	return 1 + (period_ns + ((__u32)(nth * FRACTION_ROOT_2) * period_ns >> 32) < actual_ns);
}
