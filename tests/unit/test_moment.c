/* Times as people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/moment.h"

#include <cmocka.h>

/* 2025-03-31 01:00, on the morning after the clocks went forward from UTC+1 to UTC+2. */
#define NOW (1743375600 * NS_PER_S)

static void times_as_people_type_them(void **state)
{
	static const char *const cases[][2] = {
		{ "2 hours ago", "2025-03-30 23:00:00" },
		{ "an hour ago", "2025-03-31 00:00:00" },
		{ "last 5 minutes", "2025-03-31 00:55:00" },
		{ "  1H30M ", "2025-03-30 23:30:00" },
		{ "now-15m", "2025-03-31 00:45:00" },
		{ "-30 s", "2025-03-31 00:59:30" },
		{ "1w", "2025-03-24 00:00:00" },
		{ "Now", "2025-03-31 01:00:00" },
		{ "today", "2025-03-31 00:00:00" },
		{ "yesterday", "2025-03-30 00:00:00" },
		{ "Yesterday at 3pm", "2025-03-30 15:00:00" },
		{ "yesterday 01:30:15", "2025-03-30 01:30:15" },
		{ "12:30 am", "2025-03-31 00:30:00" },
		{ "22:30 UTC", "2025-03-31 00:30:00" },
		{ "2025-03-01  03:05 utc", "2025-03-01 04:05:00" },
		{ "2025-03-01t03:05:07z", "2025-03-01 04:05:07" },
		{ "2025-03-01 03:05:07,250", "2025-03-01 03:05:07" },
		{ "2025-03-01 03:05:07.250 UTC-5", "2025-03-01 09:05:07" },
		{ "2025/03/01 03:05 GMT+05:30", "2025-02-28 22:35:00" },
		{ "[2025-03-01 03:05:07 +0200]", "2025-03-01 02:05:07" },
		{ "01/Mar/2025:03:05:07 +0000", "2025-03-01 04:05:07" },
		{ " @1743375600 ", "2025-03-31 01:00:00" },
	};
	struct time_range range;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (time_range_parse(cases[i][0], NULL, NOW, &range, &error))
			fail_msg("%s", error.text);
		assert_string_equal(moment_text(range.since_ns), cases[i][1]);
	}
	assert_int_equal(time_range_parse("00:59:59,250", " ", NOW, &range, &error), 0);
	assert_int_equal(range.since_ns, NOW - 750 * NS_PER_MS);
	assert_int_equal(range.until_ns, 0);
}

static void what_is_no_time_is_refused(void **state)
{
	static const char *const wrong[] = {
		"ago",	"UTC",	    "+02:00",	   "yesterday 25:00", "03:05 PST", "03:05 +",
		"13pm", "2 months", "2025-03-01T", "today 5",	      "a",	   "1969-12-31",
	};
	struct time_range range;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		if (!time_range_parse(wrong[i], NULL, NOW, &range, &error))
			fail_msg("'%s' was accepted", wrong[i]);
}

static void a_user_in_another_zone(void **state)
{
	struct time_range range;
	struct error error;

	assert_int_equal(time_range_parse_in("UTC-07:00", "15:00", "15:30", NOW, &range, &error),
			 0);
	assert_int_equal(range.since_ns, NOW - 3600 * NS_PER_S);
	assert_int_equal(range.until_ns, NOW - 1800 * NS_PER_S);
	assert_int_equal(time_range_parse_in("-07:00", "today", "23:00Z", NOW, &range, &error), 0);
	assert_int_equal(range.since_ns, NOW - 16 * 3600 * NS_PER_S);
	assert_int_equal(range.until_ns, NOW);
	assert_int_equal(time_range_parse_in("Mars", "1h", NULL, NOW, &range, &error), -EINVAL);
}

static void a_timestamp_given_as_an_age_gets_a_warning(void **state)
{
	struct error warning;

	assert_true(moment_looks_like_timestamp("1798225277", &warning));
	assert_non_null(strstr(warning.text, "57.0 years"));
	assert_non_null(strstr(warning.text, "@1798225277"));
	assert_false(moment_looks_like_timestamp("86400", &warning));
	assert_false(moment_looks_like_timestamp("@1798225277", &warning));
	assert_false(moment_looks_like_timestamp(NULL, &warning));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_as_people_type_them),
		cmocka_unit_test(what_is_no_time_is_refused),
		cmocka_unit_test(a_user_in_another_zone),
		cmocka_unit_test(a_timestamp_given_as_an_age_gets_a_warning),
	};

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
