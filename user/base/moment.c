#include "base/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

#define SECONDS_MAX (INT64_MAX / (int64_t)NS_PER_S)

/* Reads 03:05, 03:05:07 or 03:05:07.25 and returns what follows, or NULL. */
static const char *parse_clock(const char *text, struct tm *tm, uint64_t *fraction_ns)
{
	const char *rest = strptime(text, "%H:%M", tm);

	tm->tm_sec = 0;
	if (!rest || *rest != ':')
		return rest;
	rest = strptime(rest, ":%S", tm);
	if (rest && *rest == '.')
		for (uint64_t scale = NS_PER_S / 10; isdigit((unsigned char)*++rest); scale /= 10)
			*fraction_ns += (*rest - '0') * scale;
	return rest;
}

static uint64_t local_time_on(struct tm tm, int days_later)
{
	tm.tm_mday += days_later;
	tm.tm_isdst = -1;
	return mktime(&tm) * NS_PER_S;
}

/* The nearest such time on one side of `anchor`. */
static bool parse_time_of_day(const char *text, uint64_t anchor_ns, bool later, uint64_t *ns)
{
	time_t anchor = anchor_ns / NS_PER_S;
	uint64_t fraction = 0;
	struct tm tm;

	localtime_r(&anchor, &tm);
	text = parse_clock(text, &tm, &fraction);
	if (!text || *text)
		return false;
	*ns = local_time_on(tm, 0) + fraction;
	if (later != (*ns > anchor_ns))
		*ns = local_time_on(tm, later ? 1 : -1) + fraction;
	return true;
}

static bool parse_date(const char *text, uint64_t *ns)
{
	struct tm tm = { .tm_isdst = -1 }, zone = { 0 };
	uint64_t fraction = 0;
	time_t seconds;
	bool zoned;
	int day;

	text = strptime(text, "%Y-%m-%d", &tm);
	if (text && (*text == ' ' || *text == 'T'))
		text = parse_clock(text + 1, &tm, &fraction);
	zoned = text && *text;
	if (zoned)
		text = strptime(text, "%z", &zone);
	if (!text || *text)
		return false;
	day = tm.tm_mday;
	seconds = zoned ? timegm(&tm) - zone.tm_gmtoff : mktime(&tm);
	*ns = seconds * NS_PER_S + fraction;
	/* February 30 has turned into a day of March. */
	return tm.tm_mday == day && seconds >= 0 && seconds < SECONDS_MAX;
}

static bool parse_age(const char *text, uint64_t now_ns, uint64_t *ns)
{
	uint64_t age = 0;

	if (strcmp(text, "now") && !duration_parse(text + (*text == '-'), &age))
		return false;
	*ns = now_ns - MIN(age, now_ns);
	return true;
}

static int moment_parse(const char *text, uint64_t now_ns, uint64_t after_ns, uint64_t *ns,
			struct error *error)
{
	if (!text || !*text)
		return 0;
	if (!parse_age(text, now_ns, ns) && !parse_date(text, ns) &&
	    !parse_time_of_day(text, after_ns ? after_ns : now_ns, after_ns, ns) &&
	    !(*text == '@' && duration_parse(text + 1, ns)))
		return error_set(error, -EINVAL,
				 "'%s' is not a time\n"
				 "Give an age such as 10m, a local time such as 03:05, "
				 "a date such as '2025-03-01 03:05', or @SECONDS since 1970.",
				 text);
	*ns = MAX(*ns, 1);
	return 0;
}

int time_range_parse(const char *since, const char *until, uint64_t now_ns,
		     struct time_range *range, struct error *error)
{
	uint64_t ignored;
	bool anchors = since && !parse_age(since, now_ns, &ignored);

	*range = (struct time_range){ 0 };
	if (moment_parse(since, now_ns, 0, &range->since_ns, error) ||
	    moment_parse(until, now_ns, anchors ? range->since_ns : 0, &range->until_ns, error))
		return -EINVAL;
	if (range->until_ns && range->until_ns <= range->since_ns)
		return error_set(error, -EINVAL,
				 "the range ends (%s) before it starts (%s)\n"
				 "Give --until a later time than --since.",
				 moment_text(range->until_ns), moment_text(range->since_ns));
	return 0;
}

bool time_range_overlaps(const struct time_range *range, uint64_t start_ns, uint64_t end_ns)
{
	return (start_ns >= range->since_ns || end_ns > range->since_ns) &&
	       (!range->until_ns || start_ns < range->until_ns);
}

struct moment_buffer moment_format(uint64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_S;
	struct moment_buffer buffer;
	struct tm tm;

	strftime(buffer.text, sizeof(buffer.text), "%F %T", localtime_r(&seconds, &tm));
	return buffer;
}
