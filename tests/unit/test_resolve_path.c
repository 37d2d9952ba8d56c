/* Looking a path up by hand gives what the kernel's openat2() gives. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "target/resolve_path.h"

static char directory[] = "/tmp/pybpf-root-XXXXXX";
static int root;

static const char *const links[][2] = {
	{ "a/absolute", "/a/b" }, { "a/relative", "b/file" },	 { "a/out", "../../../.." },
	{ "loop", "loop" },	  { "dangling", "/etc/passwd" }, { "a/b/top", "/" },
};

static int make_tree(void **state)
{
	root = open(mkdtemp(directory), O_PATH | O_DIRECTORY);
	assert_false(mkdirat(root, "a", 0700) || mkdirat(root, "a/b", 0700));
	assert_false(mknodat(root, "a/b/file", S_IFREG | 0600, 0));
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		assert_false(symlinkat(links[i][1], root, links[i][0]));
	return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

static int remove_tree(void **state)
{
	close(root);
	return nftw(directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

/* Gives the inode's number, or the negative errno. */
static int64_t outcome(int fd)
{
	struct stat status;

	if (fd < 0)
		return fd;
	assert_false(fstat(fd, &status) || close(fd));
	return status.st_ino;
}

static int64_t by_the_kernel(const char *path)
{
	struct open_how how = { .flags = O_PATH, .resolve = RESOLVE_IN_ROOT };
	int fd;

	/* A rename or a mount anywhere on the machine makes it give up. */
	while ((fd = syscall(SYS_openat2, root, path, &how, sizeof(how))) < 0 && errno == EAGAIN)
		;
	return outcome(fd < 0 ? -errno : fd);
}

static void test_every_path_of_four_names(void **state)
{
	static const char *const names[] = { "",    ".",    "..",	"a",
					     "b",   "file", "absolute", "relative",
					     "out", "loop", "dangling", "top" };
	const size_t count = ARRAY_SIZE(names);
	int free_before = dup(root), found = 0;
	char path[64];

	close(free_before);
	for (size_t at = 0; at < count * count * count * count; at++) {
		int64_t expected;

		snprintf(path, sizeof(path), "%s/%s/%s/%s", names[at % count],
			 names[at / count % count], names[at / count / count % count],
			 names[at / count / count / count]);
		expected = by_the_kernel(path);
		found += expected > 0;
		if (outcome(resolve_in_root(root, path)) != expected)
			fail_msg("%s differs", path);
	}
	assert_true(found > 100);
	assert_int_equal(dup(root), free_before);
}

static void test_names_that_are_empty_or_too_long(void **state)
{
	char name[1000];

	snprintf(name, sizeof(name), "%0999d", 0);
	assert_int_equal(resolve_in_root(root, name), -ENAMETOOLONG);
	assert_int_equal(resolve_in_root(root, ""), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_path_of_four_names),
		cmocka_unit_test(test_names_that_are_empty_or_too_long),
	};

	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
