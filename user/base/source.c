#include "base/source.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static uid_t calling_user(void)
{
	const char *sudo = getenv("SUDO_UID");
	uint64_t uid;

	return !geteuid() && sudo && text_to_number(sudo, 0, UINT32_MAX, &uid) ? uid : getuid();
}

static bool named_like_source(const char *path)
{
	static const char *const endings[] = { ".py", ".pyw", ".pyx", ".pxi" };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (text_ends_with(path, endings[i]))
			return true;
	return false;
}

static bool permitted(int fd, mode_t type, mode_t for_everyone)
{
	struct stat status;

	return !fstat(fd, &status) && (status.st_mode & S_IFMT) == type &&
	       ((status.st_mode & for_everyone) || status.st_uid == calling_user());
}

/*
 * Goes down one name at a time and follows no link, so that what was checked is what is read,
 * whatever is renamed meanwhile. O_PATH keeps a device or a pipe from noticing. Cuts up `path`.
 */
static int open_permitted(int root, char *path)
{
	int at = openat(root, root == AT_FDCWD ? "/" : ".", O_PATH | O_CLOEXEC), fd = -1;

	for (char *rest = path + 1; at >= 0 && rest;) {
		int parent = at;
		const char *name = strsep(&rest, "/");

		at = permitted(parent, S_IFDIR, S_IXOTH)
			     ? openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
			     : -1;
		close(parent);
	}
	if (at < 0)
		return -1;
	if (permitted(at, S_IFREG, S_IROTH)) {
		char *handle = xasprintf("/proc/self/fd/%d", at);

		fd = open(handle, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		free(handle);
	}
	close(at);
	return fd;
}

static char *read_whole(int fd, size_t *size)
{
	struct stat status;
	char *text;

	if (fstat(fd, &status) || status.st_size > SOURCE_SIZE_MAX)
		return NULL;
	text = xcalloc(status.st_size + 1, 1);
	if (read(fd, text, status.st_size) != status.st_size) {
		free(text);
		return NULL;
	}
	*size = status.st_size;
	return text;
}

/* `real` has no links in it, and is cut up. */
static char *read_permitted(int root, char *real, size_t *size)
{
	int fd = real && named_like_source(real) ? open_permitted(root, real) : -1;
	char *text;

	if (fd < 0)
		return NULL;
	text = read_whole(fd, size);
	close(fd);
	return text;
}

char *source_read(const char *path, size_t *size)
{
	char *real = realpath(path, NULL), *text = read_permitted(AT_FDCWD, real, size);

	free(real);
	return text;
}

static bool path_of(int fd, char path[static PATH_MAX])
{
	char *handle = xasprintf("/proc/self/fd/%d", fd);
	ssize_t length = readlink(handle, path, PATH_MAX - 1);

	free(handle);
	path[MAX(length, 0)] = '\0';
	return length > 0;
}

char *source_read_beneath(int root, int found, size_t *size)
{
	char above[PATH_MAX], real[PATH_MAX];
	size_t length;

	if (!path_of(root, above) || !path_of(found, real) || !text_starts_with(real, above))
		return NULL;
	length = strcmp(above, "/") ? strlen(above) : 0;
	return real[length] == '/' ? read_permitted(root, real + length, size) : NULL;
}
