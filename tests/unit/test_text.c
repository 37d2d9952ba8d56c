/* Text, durations, command lines and the hash table. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "discover/instance.h"
#include "runtime/cpython/str.h"

#include <cmocka.h>

static void assert_text(char *text, const char *expected)
{
	assert_string_equal(text, expected);
	free(text);
}

static void every_code_point_survives_utf8(void **state)
{
	for (uint32_t point = 0; point <= 0x10ffff; point++) {
		char bytes[4];
		size_t length = utf8_encode(point, bytes);
		bool surrogate = point >= 0xd800 && point <= 0xdfff;
		uint32_t back;

		assert_int_equal(utf8_decode(bytes, length, &back), surrogate ? 0 : length);
		assert_true(surrogate || back == point);
	}
}

static void printable_text_is_utf8_without_controls(void **state)
{
	unsigned int seed = 1;

	assert_text(text_printable("a\033[2J\n\xc2\x9b\xe2\x80\xae\xc0\x80é"),
		    "a\\x1b[2J\\x0a\\x9b\\u202e\\xc0\\x80é");
	for (int round = 0; round < 20000; round++) {
		uint8_t bytes[6];
		uint32_t point;
		size_t length;
		char *text;

		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = rand_r(&seed);
		text = text_printable_bytes(bytes, sizeof(bytes));
		for (const char *at = text; *at; at += length) {
			length = utf8_decode(at, strlen(at), &point);
			assert_true(length && point >= ' ' && (point < 0x7f || point >= 0xa0));
		}
		free(text);
	}
}

static void python_strings_come_in_three_widths(void **state)
{
	assert_text(cpython_str_decode("gr\xf6\xdf", 4, 1), "größ");
	assert_text(cpython_str_decode((uint16_t[]){ 0x444, 0xdcff, 0xd800 }, 6, 2),
		    "ф\\xff\\xed\\xa0\\x80");
	assert_text(cpython_str_decode((uint32_t[]){ 0x1f40d, 0x7fffffff }, 8, 4),
		    "🐍\xef\xbf\xbd");
	assert_null(cpython_str_decode("abc", 3, 3));
}

static void durations(void **state)
{
	static const char *const wrong[] = { "",      "s",   "-1",   "1e3",	   "0x10",
					     "1.2.3", "5 x", "1h30", "1m1h",	   "1 2",
					     " ",     ".",   "inf",  "9999999999d" };
	uint64_t ns;

	assert_true(duration_parse("90", &ns) && ns == 90 * NS_PER_S);
	assert_true(duration_parse("1.5s", &ns) && ns == 1500 * NS_PER_MS);
	assert_true(duration_parse("250ms", &ns) && ns == 250 * NS_PER_MS);
	assert_true(duration_parse("2h", &ns) && ns == 7200 * NS_PER_S);
	assert_true(duration_parse("1h30m", &ns) && ns == 5400 * NS_PER_S);
	assert_true(duration_parse("5min", &ns) && ns == 300 * NS_PER_S);
	assert_true(duration_parse(" 30 s ", &ns) && ns == 30 * NS_PER_S);
	assert_true(duration_parse("1W 2 Days", &ns) && ns == 9 * NS_PER_DAY);
	assert_true(duration_parse("1798225277.123", &ns) && ns == 1798225277123 * NS_PER_MS);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(duration_parse(wrong[i], &ns));
	assert_string_equal(duration_text(412345678), "412ms");
	assert_string_equal(duration_text(1500 * NS_PER_MS), "1.50s");
}

#define assert_name(arguments, name) assert_text(arguments_name(arguments, sizeof(arguments)), name)

static void a_process_is_named_for_what_it_runs(void **state)
{
	assert_name("/usr/bin/python3\0-u\0/srv/app.py\0-m\0x", "app.py");
	assert_name("python\0-X\0dev\0-Werror\0-Im\0http.server", "http.server");
	assert_name("python\0-mpytest", "pytest");
	assert_name("python3.12\0-c\0pass", "python3.12");
	assert_name("python\0-X", "python");
	assert_name("/usr/bin/uwsgi\0app.ini", "uwsgi");
	assert_text(arguments_name("", 0), "");
}

static void the_table_agrees_with_an_array(void **state)
{
	struct table table = { 0 };
	unsigned int seed = 1;
	bool present[500] = { 0 };

	for (int round = 0; round < 10000; round++) {
		size_t key = rand_r(&seed) % ARRAY_SIZE(present);
		uint64_t hash = key << 32 | key % 7 * 146; /* long runs, also round the end */

		assert_ptr_equal(table_find(&table, hash, NULL, NULL),
				 present[key] ? &present[key] : NULL);
		if (present[key])
			table_remove(&table, hash, &present[key]);
		else
			table_insert(&table, hash, &present[key]);
		present[key] ^= true;
	}
	table_release(&table, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_code_point_survives_utf8),
		cmocka_unit_test(printable_text_is_utf8_without_controls),
		cmocka_unit_test(python_strings_come_in_three_widths),
		cmocka_unit_test(durations),
		cmocka_unit_test(a_process_is_named_for_what_it_runs),
		cmocka_unit_test(the_table_agrees_with_an_array),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
