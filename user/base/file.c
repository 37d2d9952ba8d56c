#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "base/user.h"

struct file {
	FILE *stream;
	char *path;    /* as the user gave it */
	int directory; /* -1 for what is written as it goes */
	char *name;    /* in that directory */
};

static int file_fail(const struct file *file, int code, struct error *error)
{
	const char *remedy = "Choose another path.";

	if (code == -PATH_PLANTED)
		return error_set(
			error, -EACCES,
			"cannot write %s: it leads through another user's symbolic link, in a directory that all may write to\nChoose another path, or give the one that the link stands for.",
			file->path);
	if (code == -ENOSPC || code == -EDQUOT || code == -EFBIG)
		remedy = "Make room, or write elsewhere. Any older file is as it was.";
	else if (code == -ENOENT)
		remedy = "Create the directory, or choose another path.";
	else if (code == -EISDIR)
		remedy = "Name a file in it.";
	else if (code == -EBADF)
		remedy = "It is closed. Name a file with -o.";
	else if (code == -EPIPE)
		remedy = "Whatever was reading it has gone.";
	return error_set(error, code, "cannot write %s: %m\n%s",
			 strcmp(file->path, "-") ? file->path : "to stdout", remedy);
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

static int open_standard(int stream)
{
	int fd;

	/* See reserve_closed_streams(). */
	if (fcntl(stream, F_GETFL) & O_PATH)
		return -EBADF;
	fd = fcntl(stream, F_DUPFD_CLOEXEC, 3);
	return fd < 0 ? -errno : fd;
}

/* Only a link of the kernel's, as /dev/fd has, can still stand at the place. */
static int open_in_place(struct file *file, bool follow)
{
	int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW);
	int fd = openat(file->directory, file->name, flags), result = fd < 0 ? -errno : fd;

	close(file->directory);
	file->directory = -1;
	return result;
}

static int file_open(struct file *file)
{
	int stream = standard_stream(file->path);
	struct path_place place;
	struct stat old;
	int result;

	if (stream >= 0)
		return open_standard(stream);
	result = path_locate(file->path, &place);
	if (result)
		return result;
	file->directory = place.directory;
	file->name = xstrdup(place.name);
	if (fstatat(file->directory, file->name, &old, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? open_nameless(file) : -errno;
	if (!S_ISREG(old.st_mode))
		return open_in_place(file, place.in_proc);
	if (faccessat(file->directory, file->name, W_OK, AT_EACCESS))
		return -errno;
	return open_nameless(file);
}

static struct file *file_new(const char *path)
{
	return xmemdup(&(struct file){ .path = xstrdup(path), .directory = -1 },
		       sizeof(struct file));
}

/* Takes over `fd`, which may be an error. */
static struct file *file_attach(struct file *file, int fd, struct error *error)
{
	if (fd >= 0 && (file->stream = fdopen(fd, "w")))
		return file;
	file_fail(file, fd < 0 ? fd : -errno, error);
	if (fd >= 0)
		close(fd);
	file_discard(file);
	return NULL;
}

struct file *file_create(const char *path, struct error *error)
{
	struct file *file = file_new(path);

	return file_attach(file, file_open(file), error);
}

struct file *file_create_in(int directory, const char *path, struct error *error)
{
	struct file *file = file_new(path);

	file->name = xstrdup(text_basename(path));
	file->directory = fcntl(directory, F_DUPFD_CLOEXEC, 3);
	return file_attach(file, file->directory < 0 ? -errno : open_nameless(file), error);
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

FILE *file_begin_log(struct file *file, struct error *error)
{
	int result = file->directory < 0 ? 0 : file_publish(file);
	FILE *stream = NULL;

	if (file->directory < 0) {
		stream = file->stream;
		file->stream = NULL;
	} else if (!result) {
		result = open_in_place(file, false);
		stream = result < 0 ? NULL : fdopen(result, "a");
	}
	if (!stream)
		file_fail(file, result < 0 ? result : -errno, error);
	file_discard(file);
	return stream;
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
