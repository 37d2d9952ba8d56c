#include "base/moment.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

#define SECONDS_MAX (INT64_MAX / (int64_t)NS_PER_S)
#define TEXT_MAX 128

/* Nobody counts four months in seconds. Such a number is a timestamp, or a date with no dashes. */
#define BARE_AGE_MAX 10000000

struct zone {
	bool fixed;  /* or else it is the host's, whose offset depends on the date */
	long offset; /* in seconds east of UTC */
};

/* A day and a time of day as they were typed, either of which may be missing. */
struct civil_time {
	bool has_date, has_day_word, has_clock;
	int days_ago;
	struct tm tm;
	uint64_t fraction_ns;
	struct zone zone;
};

/* Copies it in upper case, with single spaces, and without the brackets of a log line. */
static bool normalize(const char *text, char out[TEXT_MAX])
{
	size_t length = 0;

	for (; *text && length < TEXT_MAX - 1; text++) {
		if (!isspace((unsigned char)*text) && !strchr("[]", *text))
			out[length++] = toupper((unsigned char)*text);
		else if (length && out[length - 1] != ' ')
			out[length++] = ' ';
	}
	out[length - (length && out[length - 1] == ' ')] = '\0';
	return !*text;
}

/* Moves past `word` and a space after it, if the text starts so. */
static bool take(const char **text, const char *word)
{
	if (!text_starts_with(*text, word))
		return false;
	*text += strlen(word);
	*text += **text == ' ';
	return true;
}

/* The same for a format of strptime(). `tm` changes only if the whole of it matches. */
static bool take_format(const char **text, const char *format, struct tm *tm)
{
	struct tm read = *tm;
	const char *rest = strptime(*text, format, &read);

	if (!rest)
		return false;
	*tm = read;
	*text = rest + (*rest == ' ');
	return true;
}

static void take_day(const char **text, struct civil_time *time)
{
	/* The last is that of access logs. */
	static const char *const formats[] = { "%Y-%m-%d", "%Y/%m/%d", "%d/%b/%Y:" };

	time->days_ago = take(text, "YESTERDAY");
	time->has_day_word = time->days_ago || take(text, "TODAY");
	for (size_t i = 0; i < ARRAY_SIZE(formats) && !time->has_day_word && !time->has_date; i++)
		time->has_date = take_format(text, formats[i], &time->tm);
	if ((time->has_date || time->has_day_word) && !take(text, "AT ") && **text == 'T')
		*text += isdigit((unsigned char)(*text)[1]) != 0;
}

static void take_clock(const char **text, struct civil_time *time)
{
	static const char *const formats[] = { "%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M" };
	const char *rest;

	for (size_t i = 0; i < ARRAY_SIZE(formats) && !time->has_clock; i++)
		time->has_clock = take_format(text, formats[i], &time->tm);
	if (!time->has_clock || !take_format(text, ":%S", &time->tm))
		return;
	/* Python's logging puts a comma before the milliseconds. */
	rest = *text;
	if (*rest == '.' || *rest == ',')
		for (uint64_t scale = NS_PER_S / 10; isdigit((unsigned char)*++rest); scale /= 10)
			time->fraction_ns += (*rest - '0') * scale;
	*text = rest + (*rest == ' ');
}

/* Reads all of "Z", "UTC", "+0200", "UTC-5" or "GMT+05:30". An empty text changes nothing. */
static bool parse_zone(const char *text, struct zone *zone)
{
	static const char *const formats[] = { "%H:%M", "%H%M", "%H" };
	struct tm offset = { 0 };
	int sign;

	if (take(&text, "UTC") || take(&text, "GMT") || take(&text, "Z"))
		*zone = (struct zone){ .fixed = true };
	if (!*text)
		return true;
	sign = take(&text, "+") ? 1 : take(&text, "-") ? -1 : 0;
	for (size_t i = 0; sign && i < ARRAY_SIZE(formats); i++)
		if (take_format(&text, formats[i], &offset))
			break;
	*zone = (struct zone){ true, sign * (offset.tm_hour * 3600L + offset.tm_min * 60L) };
	return !*text && isdigit((unsigned char)text[-1]);
}

static struct tm date_in(const struct zone *zone, uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S) + zone->offset;
	struct tm tm;

	return *(zone->fixed ? gmtime_r(&seconds, &tm) : localtime_r(&seconds, &tm));
}

/* The time's clock on a date. It fails before 1970, and where nanoseconds would overflow. */
static bool clock_on(const struct civil_time *time, struct tm date, int days_later, uint64_t *ns)
{
	time_t seconds;

	date.tm_mday += days_later;
	date.tm_hour = time->tm.tm_hour;
	date.tm_min = time->tm.tm_min;
	date.tm_sec = time->tm.tm_sec;
	date.tm_isdst = -1;
	seconds = time->zone.fixed ? timegm(&date) - time->zone.offset : mktime(&date);
	*ns = seconds * NS_PER_S + time->fraction_ns;
	return seconds >= 0 && seconds < SECONDS_MAX;
}

/* February 30 would otherwise turn into a day of March. */
static bool date_exists(struct tm date)
{
	int day = date.tm_mday;

	timegm(&date);
	return date.tm_mday == day;
}

/* A time of day alone is the first after `after_ns`, or if that is 0 the last before now. */
static bool parse_civil(const char *text, struct zone zone, uint64_t now_ns, uint64_t after_ns,
			uint64_t *ns)
{
	struct civil_time time = { .zone = zone };
	uint64_t anchor_ns = after_ns ?: now_ns;
	struct tm date;

	take_day(&text, &time);
	take_clock(&text, &time);
	if (!parse_zone(text, &time.zone))
		return false;
	if (time.has_date)
		return date_exists(time.tm) && clock_on(&time, time.tm, 0, ns);
	if (time.has_day_word)
		return clock_on(&time, date_in(&time.zone, now_ns), -time.days_ago, ns);
	date = date_in(&time.zone, anchor_ns);
	if (!time.has_clock || !clock_on(&time, date, 0, ns))
		return false;
	return !!after_ns == (*ns > anchor_ns) || clock_on(&time, date, after_ns ? 1 : -1, ns);
}

static bool parse_age(const char *text, uint64_t now_ns, uint64_t *ns)
{
	char duration[TEXT_MAX + 1];
	uint64_t age = 0;

	if (strcmp(text, "NOW") != 0) {
		bool one;

		(void)(take(&text, "NOW-") || take(&text, "NOW -") || take(&text, "-"));
		one = take(&text, "AN ") || take(&text, "A ") || take(&text, "LAST ");
		snprintf(duration, sizeof(duration), "%s%.*s", one && *text > '9' ? "1" : "",
			 (int)strlen(text) - (text_ends_with(text, "AGO") ? 3 : 0), text);
		if (!duration_parse(duration, &age))
			return false;
	}
	*ns = now_ns - MIN(age, now_ns);
	return true;
}

/* Returns 1 for an age, and 0 for any other time. */
static int moment_parse(const char *typed, struct zone zone, uint64_t now_ns, uint64_t after_ns,
			uint64_t *ns, struct error *error)
{
	char text[TEXT_MAX];
	bool fits = normalize(typed ?: "", text), age = parse_age(text, now_ns, ns);

	if (!*text)
		return 0;
	if (!fits || !(age || parse_civil(text, zone, now_ns, after_ns, ns) ||
		       (*text == '@' && duration_parse(text + 1, ns))))
		return error_set(
			error, -EINVAL,
			"'%s' is not a time\n"
			"Give an age such as 10m or '2 hours ago', a time such as 03:05 or "
			"'yesterday 15:00', a date such as '2025-03-01 03:05 UTC', or "
			"@SECONDS since 1970.",
			typed);
	*ns = MAX(*ns, 1);
	return age;
}

static struct moment_buffer format_in(const struct zone *zone, uint64_t wall_ns)
{
	struct tm tm = date_in(zone, wall_ns);
	struct moment_buffer buffer;

	strftime(buffer.text, sizeof(buffer.text), "%F %T", &tm);
	return buffer;
}

int time_range_parse_in(const char *zone_name, const char *since, const char *until,
			uint64_t now_ns, struct time_range *range, struct error *error)
{
	struct zone zone = { 0 };
	int age;

	*range = (struct time_range){ 0 };
	if (zone_name && !parse_zone(zone_name, &zone))
		return error_set(error, -EINVAL,
				 "'%s' is not a time zone\nGive an offset such as UTC+02:00.",
				 zone_name);
	age = moment_parse(since, zone, now_ns, 0, &range->since_ns, error);
	if (age < 0 || moment_parse(until, zone, now_ns, age ? 0 : range->since_ns,
				    &range->until_ns, error) < 0)
		return -EINVAL;
	if (range->until_ns && range->until_ns <= range->since_ns)
		return error_set(error, -EINVAL,
				 "the range ends (%s) before it starts (%s)\n"
				 "Give an end that is later than the start.",
				 format_in(&zone, range->until_ns).text,
				 format_in(&zone, range->since_ns).text);
	return 0;
}

int time_range_parse(const char *since, const char *until, uint64_t now_ns,
		     struct time_range *range, struct error *error)
{
	return time_range_parse_in(NULL, since, until, now_ns, range, error);
}

bool moment_looks_like_timestamp(const char *typed, struct error *warning)
{
	char text[TEXT_MAX];
	double seconds;

	normalize(typed ?: "", text);
	seconds = strtod(text, NULL);
	if (text[strspn(text, "0123456789.")] || seconds < BARE_AGE_MAX)
		return false;
	error_format(warning,
		     "%s is taken as so many seconds ago, which is %.1f years\n"
		     "For seconds since 1970 write @%s, and for a date 2025-03-01.",
		     text, seconds / (365.25 * 86400), text);
	return true;
}

bool time_range_overlaps(const struct time_range *range, uint64_t start_ns, uint64_t end_ns)
{
	return (start_ns >= range->since_ns || end_ns > range->since_ns) &&
	       (!range->until_ns || start_ns < range->until_ns);
}

uint64_t time_range_overlap(const struct time_range *range, uint64_t start_ns, uint64_t end_ns)
{
	start_ns = MAX(start_ns, range->since_ns);
	end_ns = MIN(end_ns, range->until_ns ?: UINT64_MAX);
	return end_ns - MIN(start_ns, end_ns);
}

struct moment_buffer moment_format(uint64_t wall_ns)
{
	return format_in(&(struct zone){ 0 }, wall_ns);
}
