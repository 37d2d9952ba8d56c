#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789."
#define SPACES " \t\r\n"

static const struct unit {
	uint64_t ns;
	const char *names[6]; /* the first is the one that is printed */
} units[] = {
	{ 7 * NS_PER_DAY, { "w", "wk", "wks", "week", "weeks" } },
	{ NS_PER_DAY, { "d", "day", "days" } },
	{ 3600 * NS_PER_S, { "h", "hr", "hrs", "hour", "hours" } },
	{ 60 * NS_PER_S, { "m", "min", "mins", "minute", "minutes" } },
	{ NS_PER_S, { "s", "sec", "secs", "second", "seconds" } },
	{ NS_PER_MS, { "ms", "msec", "millisecond", "milliseconds" } },
	{ NS_PER_US, { "us", "µs", "usec", "microsecond", "microseconds" } },
	{ 1, { "ns", "nsec", "nanosecond", "nanoseconds" } },
};

static uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* How far our time namespace is ahead of the kernel's own clock, modulo 2^64. */
static uint64_t namespace_offset_ns;

static void read_namespace_offset(void)
{
	FILE *file = fopen("/proc/self/timens_offsets", "re");
	char line[128], *rest;

	if (!file)
		return;
	/* The first line is "monotonic SECONDS NANOSECONDS". */
	if (fgets(line, sizeof(line), file)) {
		namespace_offset_ns = strtoll(line + strcspn(line, SPACES), &rest, 10) * NS_PER_S;
		namespace_offset_ns += strtoull(rest, NULL, 10);
	}
	fclose(file);
}

static uint64_t namespace_offset(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_namespace_offset);
	return namespace_offset_ns;
}

uint64_t clock_now(void)
{
	uint64_t offset_ns = namespace_offset();

	return clock_read(CLOCK_MONOTONIC) - offset_ns;
}

struct timespec clock_deadline(uint64_t time_ns)
{
	time_ns += namespace_offset();
	return (struct timespec){ (time_t)(time_ns / NS_PER_S), (long)(time_ns % NS_PER_S) };
}

uint64_t clock_thread_cpu(void)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t clock_wall(void)
{
	return clock_read(CLOCK_REALTIME);
}

/* The nanoseconds in the unit that has this name, or 0. */
static uint64_t unit_by_name(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		for (const char *const *known = units[i].names; *known; known++)
			if (strlen(*known) == length && !strncasecmp(*known, name, length))
				return units[i].ns;
	return 0;
}

bool duration_parse(const char *text, uint64_t *ns)
{
	/* A double would round a time since 1970 to hundreds of nanoseconds. */
	long double total = 0.5;
	uint64_t last_unit = UINT64_MAX;

	text += strspn(text, SPACES);
	do {
		size_t digits = strspn(text, DIGITS), length;
		char *end;
		long double amount = strtold(text, &end);
		uint64_t unit;

		if (!digits || end != text + digits)
			return false;
		text = end + strspn(end, SPACES);
		length = strcspn(text, DIGITS SPACES);
		unit = !*text && last_unit == UINT64_MAX ? NS_PER_S : unit_by_name(text, length);
		if (!unit || unit >= last_unit)
			return false;
		total += amount * unit;
		last_unit = unit;
		text += length + strspn(text + length, SPACES);
	} while (*text);
	if (total >= 0x1p62)
		return false;
	*ns = total;
	return true;
}

struct duration_buffer duration_format(uint64_t ns)
{
	const struct unit *unit = &units[1]; /* days, which are easier to read than weeks */
	struct duration_buffer buffer;
	double amount;
	int decimals;

	while (unit->ns > 1 && ns < unit->ns)
		unit++;
	amount = (double)ns / unit->ns;
	decimals = amount >= 99.95 || unit->ns == 1 ? 0 : amount >= 9.995 ? 1 : 2;
	snprintf(buffer.text, sizeof(buffer.text), "%.*f%s", decimals, amount, unit->names[0]);
	return buffer;
}

struct timeval duration_to_timeval(uint64_t ns)
{
	return (struct timeval){ ns / NS_PER_S, ns % NS_PER_S / NS_PER_US };
}
