#include "base/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/user.h"

#define LINKS_MAX 40

struct path_walk {
	struct path_place *place;
	char rest[PATH_MAX];
	int links;
};

static bool is_planted(int directory, const struct stat *link)
{
	const mode_t shared = S_ISVTX | S_IWOTH;
	struct stat parent;
	uid_t uid;
	gid_t gid;

	if (link->st_uid == geteuid() || (user_behind_sudo(&uid, &gid) && link->st_uid == uid))
		return false;
	return fstat(directory, &parent) ||
	       ((parent.st_mode & shared) == shared && parent.st_uid != link->st_uid);
}

static int enter(struct path_place *place, const char *name, int flags)
{
	int fd = openat(place->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (fd < 0)
		return -errno;
	if (place->directory >= 0)
		close(place->directory);
	place->directory = fd;
	return 0;
}

/* Puts the text of the link, which is open, ahead of the rest of the path. */
static int follow(struct path_walk *walk, int link, const struct stat *status)
{
	char text[PATH_MAX];
	ssize_t length = readlinkat(link, "", text, sizeof(text));
	size_t rest = strlen(walk->rest) + 1;

	if (length < 0)
		return -errno;
	if (is_planted(walk->place->directory, status))
		return -PATH_PLANTED;
	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	if (length + rest > sizeof(text))
		return -ENAMETOOLONG;
	memmove(walk->rest + length, walk->rest, rest);
	memcpy(walk->rest, text, length);
	return *text == '/' ? enter(walk->place, "/", 0) : 0;
}

/* Moves the first component of the rest to the place's name. Slashes at the end name a directory.
 */
static int take_name(struct path_walk *walk)
{
	const char *name = walk->rest + strspn(walk->rest, "/");
	size_t length = strcspn(name, "/");

	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	if (!length)
		return -EISDIR;
	snprintf(walk->place->name, sizeof(walk->place->name), "%.*s", (int)length, name);
	memmove(walk->rest, name + length, strlen(name + length) + 1);
	return 0;
}

/* Returns 1 at the end of the path. */
static int step(struct path_walk *walk)
{
	struct path_place *place = walk->place;
	int result = take_name(walk), fd;
	struct statfs system;
	struct stat status;

	if (result)
		return result;
	fd = openat(place->directory, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT && !*walk->rest ? 1 : -errno;
	place->in_proc = !fstatfs(fd, &system) && system.f_type == PROC_SUPER_MAGIC;
	if (fstat(fd, &status))
		result = -errno;
	else if (S_ISLNK(status.st_mode) && !place->in_proc)
		result = follow(walk, fd, &status);
	else if (*walk->rest)
		result = enter(place, place->name, place->in_proc ? 0 : O_NOFOLLOW);
	else
		result = 1;
	close(fd);
	return result;
}

int path_locate(const char *path, struct path_place *place)
{
	struct path_walk walk = { .place = place };
	int result;

	*place = (struct path_place){ .directory = AT_FDCWD };
	if (snprintf(walk.rest, sizeof(walk.rest), "%s", path) >= (int)sizeof(walk.rest))
		return -ENAMETOOLONG;
	result = *path ? enter(place, *path == '/' ? "/" : ".", 0) : -ENOENT;
	while (!result)
		result = step(&walk);
	if (result < 0 && place->directory >= 0)
		close(place->directory);
	return MIN(result, 0);
}
