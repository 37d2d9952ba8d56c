/* Which files --source may read, and what the page's data holds of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/source.h"
#include "web/payload.h"

static char directory[] = "/tmp/pybpf-source-XXXXXX";
static const char *const names[] = {
	"open.py", "closed.py", "notes.txt",	     "link.py", "alias.py",
	"pipe.py", "huge.py",	"private/inside.py", "private",
};

static int create(const char *name, mode_t mode)
{
	FILE *file = fopen(name, "w");

	if (!file)
		return -1;
	fputs("pass\n", file);
	return fclose(file) || chmod(name, mode);
}

static int set_up(void **state)
{
	unsetenv("SUDO_UID");
	return !mkdtemp(directory) || chmod(directory, 0755) || chdir(directory) ||
	       create("open.py", 0644) || create("closed.py", 0600) || create("notes.txt", 0644) ||
	       symlink("notes.txt", "link.py") || symlink("open.py", "alias.py") ||
	       mkfifo("pipe.py", 0644) || create("huge.py", 0644) ||
	       truncate("huge.py", SOURCE_SIZE_MAX + 1) || mkdir("private", 0700) ||
	       create("private/inside.py", 0644);
}

static int tear_down(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		remove(names[i]);
	return rmdir(directory);
}

static bool readable(const char *name)
{
	size_t size = 0;
	char *text = source_read(name, &size);

	if (!text)
		return false;
	assert_string_equal(text, "pass\n");
	assert_int_equal(size, 5);
	free(text);
	return true;
}

static void only_regular_python_files_are_read(void **state)
{
	assert_true(readable("open.py"));
	assert_true(readable("alias.py"));
	assert_false(readable("notes.txt"));
	assert_false(readable("link.py"));
	assert_false(readable("pipe.py"));
	assert_false(readable("huge.py"));
	assert_false(readable("missing.py"));
	assert_false(readable(""));
}

/* Only root is believed when it says that it acts for someone else. */
static void private_files_are_read_for_their_owner_alone(void **state)
{
	bool owner = geteuid();

	assert_true(readable("closed.py"));
	assert_true(readable("private/inside.py"));
	setenv("SUDO_UID", "54321", true);
	assert_true(readable("open.py"));
	assert_int_equal(readable("closed.py"), owner);
	assert_int_equal(readable("private/inside.py"), owner);
	unsetenv("SUDO_UID");
}

static char *numbered_lines(void *context, const char *path, size_t *size)
{
	char *text;
	FILE *out = open_memstream(&text, size);

	for (int line = 1; line <= 99; line++)
		fprintf(out, "\t%d%s", line, line < 99 ? "\r\n" : "\xff");
	fclose(out);
	return text;
}

/* `expected` has single quotes for double ones. */
static void assert_member(const json_t *object, const char *key, const char *expected)
{
	char *text = json_dumps(json_object_get(object, key), JSON_COMPACT);

	for (char *quote; (quote = strchr(text, '"'));)
		*quote = '\'';
	assert_string_equal(text, expected);
	free(text);
}

static void the_page_gets_excerpts_and_the_query(void **state)
{
	struct frame frame = { .name = "f", .path = "a", .line = 98, .first_line = 7 };
	json_t *query = json_pack("{ss}", "since", "1h");
	struct format_options options = { .read_source = numbered_lines, .query = query };
	struct profile *profile = profile_new(NULL);
	json_t *payload;
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	profile_put_frame(profile, &frame);
	payload_write(profile, &options, out);
	fclose(out);
	payload = json_loads(text, 0, NULL);
	assert_non_null(payload);
	assert_member(payload, "sources",
		      "[['a',{'7':'    7','8':'    8','95':'    95','96':'    96','97':'    97',"
		      "'98':'    98','99':'    99\\\\xff'}]]");
	assert_member(payload, "query", "{'since':'1h'}");
	json_decref(query);
	json_decref(payload);
	free(text);
	profile_free(profile);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_regular_python_files_are_read),
		cmocka_unit_test(private_files_are_read_for_their_owner_alone),
		cmocka_unit_test(the_page_gets_excerpts_and_the_query),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
