#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

static const struct unit {
	const char *suffix;
	uint64_t ns;
} units[] = {
	{ "d", 86400 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "s", NS_PER_S },
	{ "ms", NS_PER_MS },
	{ "us", NS_PER_US },
	{ "ns", 1 },
};

static uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

uint64_t clock_wall(void)
{
	return clock_read(CLOCK_REALTIME);
}

bool duration_parse(const char *text, uint64_t *ns)
{
	const char *suffix = text + strspn(text, "0123456789.");
	char *end;
	double amount = strtod(text, &end);

	if (end == text || end != suffix)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strcmp(*suffix ? suffix : "s", units[i].suffix))
			continue;
		amount = amount * units[i].ns + 0.5;
		if (amount >= 0x1p62)
			return false;
		*ns = amount;
		return true;
	}
	return false;
}

struct duration_buffer duration_format(uint64_t ns)
{
	const struct unit *unit = units;
	struct duration_buffer buffer;
	double amount;
	int decimals;

	while (unit->ns > 1 && ns < unit->ns)
		unit++;
	amount = (double)ns / unit->ns;
	decimals = amount >= 99.95 || unit->ns == 1 ? 0 : amount >= 9.995 ? 1 : 2;
	snprintf(buffer.text, sizeof(buffer.text), "%.*f%s", decimals, amount, unit->suffix);
	return buffer;
}

struct timeval duration_to_timeval(uint64_t ns)
{
	return (struct timeval){ ns / NS_PER_S, ns % NS_PER_S / NS_PER_US };
}
