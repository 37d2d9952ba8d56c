#include "target/resolve_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define DEPTH_MAX 128
#define LINKS_MAX 40 /* the kernel's own limit */

/* ".." goes back along `opened` and never asks the kernel, so no rename can lead out of the root.
 */
struct lookup {
	int root;
	int opened[DEPTH_MAX];
	size_t depth, links;
	char path[PATH_MAX];
	const char *rest; /* what is left of `path` */
};

static int current(const struct lookup *lookup)
{
	return lookup->depth ? lookup->opened[lookup->depth - 1] : lookup->root;
}

static void go_up_to(struct lookup *lookup, size_t depth)
{
	while (lookup->depth > depth)
		close(lookup->opened[--lookup->depth]);
}

/* Puts the link's text in front of what is left of the path. */
static int follow(struct lookup *lookup, int link)
{
	char text[PATH_MAX];
	ssize_t length = readlinkat(link, "", text, sizeof(text));

	if (length < 0)
		return -errno;
	if (++lookup->links > LINKS_MAX)
		return -ELOOP;
	if (length + strlen(lookup->rest) >= sizeof(text))
		return -ENAMETOOLONG;
	memcpy(text + length, lookup->rest, strlen(lookup->rest) + 1);
	lookup->rest = memcpy(lookup->path, text, sizeof(text));
	if (*text == '/')
		go_up_to(lookup, 0);
	return 0;
}

static int enter(struct lookup *lookup, const char *name)
{
	int fd = openat(current(lookup), name, O_PATH | O_NOFOLLOW | O_CLOEXEC), err;
	struct stat status;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status)) {
		err = -errno;
	} else if (S_ISLNK(status.st_mode)) {
		err = follow(lookup, fd);
	} else if (*lookup->rest && !S_ISDIR(status.st_mode)) {
		err = -ENOTDIR;
	} else if (lookup->depth == DEPTH_MAX) {
		err = -ENAMETOOLONG;
	} else {
		lookup->opened[lookup->depth++] = fd;
		return 0;
	}
	close(fd);
	return err;
}

static int step(struct lookup *lookup)
{
	const char *start = lookup->rest + strspn(lookup->rest, "/");
	size_t length = strcspn(start, "/");
	char name[NAME_MAX + 1];

	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	*(char *)mempcpy(name, start, length) = '\0';
	lookup->rest = start + length;
	if (!strcmp(name, ".."))
		go_up_to(lookup, MAX(lookup->depth, 1) - 1);
	else if (length && strcmp(name, "."))
		return enter(lookup, name);
	return 0;
}

int resolve_in_root(int root, const char *path)
{
	struct lookup lookup = { .root = root, .rest = path };
	int result = *path ? 0 : -ENOENT;

	while (!result && *lookup.rest)
		result = step(&lookup);
	if (!result) {
		result = fcntl(current(&lookup), F_DUPFD_CLOEXEC, 0);
		result = result < 0 ? -errno : result;
	}
	go_up_to(&lookup, 0);
	return result;
}
