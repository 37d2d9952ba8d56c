#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/user.h"

#define LINKS_MAX 40

struct file {
	FILE *stream;
	char *path;    /* as the user gave it */
	int directory; /* -1 for what is written as it goes */
	char *name;    /* in that directory */
};

static int file_fail(const struct file *file, int code, struct error *error)
{
	const char *remedy = "Choose another path.";

	if (code == -ENOSPC || code == -EDQUOT || code == -EFBIG)
		remedy = "Make room, or write elsewhere. Any older file is as it was.";
	else if (code == -ENOENT)
		remedy = "Create the directory, or choose another path.";
	else if (code == -EISDIR)
		remedy = "Name a file in it.";
	else if (code == -EPIPE)
		remedy = "Whatever was reading it has gone.";
	return error_set(error, code, "cannot write %s: %m\n%s",
			 strcmp(file->path, "-") ? file->path : "to stdout", remedy);
}

/* Sets the directory and name of the file itself, which need not exist, behind any links. */
static int file_locate(struct file *file)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s", file->path) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	for (int links = 0; links < LINKS_MAX; links++) {
		char *name = (char *)text_basename(path);
		int parent = file->directory;
		ssize_t length;

		free(file->name);
		file->name = xstrdup(name);
		*name = '\0';
		file->directory = openat(parent < 0 ? AT_FDCWD : parent, *path ? path : ".",
					 O_PATH | O_DIRECTORY | O_CLOEXEC);
		length = file->directory < 0 ? -errno : 0;
		if (parent >= 0)
			close(parent);
		if (length || !*file->name)
			return length ? length : -ENOENT;
		length = readlinkat(file->directory, file->name, path, sizeof(path) - 1);
		if (length < 0)
			return errno == EINVAL || errno == ENOENT ? 0 : -errno;
		path[length] = '\0';
	}
	return -ELOOP;
}

static void temporary_name(char name[static NAME_MAX])
{
	snprintf(name, NAME_MAX, ".pybpf-%d-%" PRIx64, getpid(), clock_now());
}

static int open_named(const struct file *file, const char *name)
{
	int fd = openat(file->directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	return fd < 0 ? -errno : fd;
}

static int open_nameless(const struct file *file)
{
	int fd = openat(file->directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
	char name[NAME_MAX];

	if (fd >= 0)
		return fd;
	/* Not every file system has O_TMPFILE. */
	temporary_name(name);
	fd = open_named(file, name);
	if (fd >= 0)
		unlinkat(file->directory, name, 0);
	return fd;
}

/* /dev/stdout must reach the stream, even when the shell has sent that to a file. */
static int standard_stream(const char *path)
{
	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	return strcmp(path, "/dev/stderr") ? -1 : STDERR_FILENO;
}

static int file_open(struct file *file)
{
	int fd = standard_stream(file->path), result;
	struct stat old;
	bool exists;

	if (fd >= 0) {
		fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
		return fd < 0 ? -errno : fd;
	}
	/* This is also where the kernel refuses a link that another user has planted in /tmp. */
	exists = !stat(file->path, &old);
	if (!exists && errno != ENOENT)
		return -errno;
	if (exists && (!S_ISREG(old.st_mode) || text_starts_with(file->path, "/dev/fd/") ||
		       text_starts_with(file->path, "/proc/self/fd/"))) {
		fd = open(file->path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
		return fd < 0 ? -errno : fd;
	}
	if (exists && faccessat(AT_FDCWD, file->path, W_OK, AT_EACCESS))
		return -errno;
	result = file_locate(file);
	return result ? result : open_nameless(file);
}

struct file *file_create(const char *path, struct error *error)
{
	struct file *file = xmalloc(sizeof(*file));
	int fd;

	*file = (struct file){ .path = xstrdup(path), .directory = -1 };
	fd = file_open(file);
	if (fd >= 0 && (file->stream = fdopen(fd, "w")))
		return file;
	file_fail(file, fd < 0 ? fd : -errno, error);
	if (fd >= 0)
		close(fd);
	file_discard(file);
	return NULL;
}

FILE *file_stream(const struct file *file)
{
	return file->stream;
}

/* A file system that has no owners or modes is no reason to lose the contents. */
static int file_finish(const struct file *file, int fd)
{
	struct stat old;
	bool replaces = !fstatat(file->directory, file->name, &old, AT_SYMLINK_NOFOLLOW) &&
			S_ISREG(old.st_mode);
	uid_t uid;
	gid_t gid;

	if (replaces)
		(void)!fchmod(fd, old.st_mode & 0777);
	if (user_behind_sudo(&uid, &gid))
		(void)!fchown(fd, uid, gid);
	else if (replaces)
		(void)!fchown(fd, old.st_uid, old.st_gid);
	return fsync(fd) && errno != EINVAL ? -errno : 0;
}

/* Takes over `fd`, which may be an error. Room is claimed first, so a full disk changes nothing. */
static int file_copy_to(const struct file *file, int fd)
{
	off_t offset = 0, size = lseek(fileno(file->stream), 0, SEEK_END);
	int result = 0;

	if (fd < 0)
		return fd;
	if (size && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) && errno != EOPNOTSUPP)
		result = -errno;
	while (!result && offset < size) {
		ssize_t copied = sendfile(fd, fileno(file->stream), &offset, size - offset);

		if (copied <= 0)
			result = copied ? -errno : -EIO;
	}
	if (!result)
		result = ftruncate(fd, size) ? -errno : file_finish(file, fd);
	close(fd);
	return result;
}

/* For a file that may be written but not replaced, such as one mounted into a container. */
static int file_overwrite(const struct file *file)
{
	int fd =
		openat(file->directory, file->name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return file_copy_to(file, fd < 0 ? -errno : fd);
}

static int file_publish(const struct file *file)
{
	int result = file_finish(file, fileno(file->stream));
	char self[32], name[NAME_MAX];

	if (result)
		return result;
	snprintf(self, sizeof(self), "/proc/self/fd/%d", fileno(file->stream));
	if (!linkat(AT_FDCWD, self, file->directory, file->name, AT_SYMLINK_FOLLOW))
		return 0;
	/*
	 * Only a rename replaces a file in one step. Without /proc or O_TMPFILE, it takes a
	 * copy.
	 */
	temporary_name(name);
	if (linkat(AT_FDCWD, self, file->directory, name, AT_SYMLINK_FOLLOW))
		result = file_copy_to(file, open_named(file, name));
	if (!result && renameat(file->directory, name, file->directory, file->name))
		result = -errno;
	if (result)
		unlinkat(file->directory, name, 0);
	return result == -EBUSY ? file_overwrite(file) : result;
}

int file_commit(struct file *file, struct error *error)
{
	int result = 0;

	/* After an earlier failure, errno is still that write's. */
	if (fflush(file->stream) || ferror(file->stream))
		result = errno ? -errno : -EIO;
	else if (file->directory >= 0)
		result = file_publish(file);
	if (result)
		file_fail(file, result, error);
	file_discard(file);
	return result;
}

void file_discard(struct file *file)
{
	if (!file)
		return;
	if (file->stream)
		fclose(file->stream);
	if (file->directory >= 0)
		close(file->directory);
	free(file->name);
	free(file->path);
	free(file);
}
