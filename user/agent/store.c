#include "agent/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/store_read.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/user.h"

struct span_name span_name(struct span span)
{
	struct span_name name;

	snprintf(name.text, sizeof(name.text), "%" PRIu64 "-%" PRIu64, span.start_ns,
		 span.duration_ns);
	return name;
}

char *store_path(const struct store *store, struct span span)
{
	return xasprintf("%s/%s.pb.gz", store->path, span_name(span).text);
}

int span_compare(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Only the last is closed to others: stacks are not for every user to read. */
static bool make_directories(const char *path)
{
	char *copy = xstrdup(path);

	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (slash[strspn(slash + 1, "/") + 1])
			mkdir(copy, 0755);
	}
	free(copy);
	return !mkdir(path, 0750);
}

/* As with the files in it, so that `pybpf report` then needs no sudo. */
static void give_to_sudo_user(int fd)
{
	uid_t uid;
	gid_t gid;

	if (user_behind_sudo(&uid, &gid))
		(void)!fchown(fd, uid, gid);
}

static int write_whole(const struct store *store, const char *path, const void *bytes, size_t size,
		       struct error *error)
{
	struct file *file = file_create_in(store->fd, path, error);

	if (!file)
		return errno ? -errno : -EIO;
	fwrite(bytes, 1, size, file_stream(file));
	return file_commit(file, error);
}

static int settle_format(const struct store *store, struct error *error)
{
	int fd = openat(store->fd, STORE_FORMAT_FILE,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char line[64] = "", *path;
	int result;

	if (fd < 0 && errno == ENOENT) {
		path = xasprintf("%s/" STORE_FORMAT_FILE, store->path);
		result = write_whole(store, path, STORE_FORMAT "\n", sizeof(STORE_FORMAT), error);
		free(path);
		return result;
	}
	if (fd < 0)
		return error_set(error, -errno,
				 "cannot read %s/" STORE_FORMAT_FILE ": %m\nChoose another --dir.",
				 store->path);
	(void)!read(fd, line, sizeof(line) - 1);
	close(fd);
	line[strcspn(line, "\r\n")] = '\0';
	if (strcmp(line, STORE_FORMAT))
		return error_set(error, -ENOTSUP,
				 "%s is in the format '%s', and this pybpf writes '" STORE_FORMAT
				 "'\nChoose another --dir, or use the release that wrote it.",
				 store->path, line);
	return 0;
}

static void note_window(struct store *store, const char *name)
{
	struct stored window;
	struct stat status;

	if (!store_window_parse(name, &window.span.start_ns, &window.span.duration_ns) ||
	    fstatat(store->fd, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
		return;
	window.bytes = MAX(status.st_blocks * 512, status.st_size);
	store->bytes += window.bytes;
	vec_push(&store->windows, window);
}

static int list_windows(struct store *store, struct error *error)
{
	DIR *listing = opendir(store->path);
	struct dirent *entry;

	if (!listing)
		return error_set(error, -errno, "cannot list %s: %m", store->path);
	while ((entry = readdir(listing))) {
		/* A write that was cut short, on a file system without nameless files. */
		if (text_starts_with(entry->d_name, ".pybpf-"))
			unlinkat(store->fd, entry->d_name, 0);
		note_window(store, entry->d_name);
	}
	closedir(listing);
	vec_sort(&store->windows, span_compare);
	return 0;
}

int store_open(struct store *store, const char *path, struct error *error)
{
	bool fresh = make_directories(path);
	int why_not = fresh ? 0 : errno, result;

	*store = (struct store){ .path = xstrdup(path),
				 .fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
	if (store->fd < 0 || faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS))
		return error_set(
			error, errno == ENOENT && why_not ? -why_not : -errno,
			"cannot store profiles in %s: %m\n"
			"Run it with sudo, or give --dir a directory that it may write to.",
			path);
	if (flock(store->fd, LOCK_EX | LOCK_NB))
		return error_set(
			error, -errno,
			errno == EWOULDBLOCK
				? "another agent is already using %s\nStop it, or choose another --dir."
				: "cannot lock %s: %m\nChoose a --dir on a local file system.",
			path);
	if (fresh)
		give_to_sudo_user(store->fd);
	result = settle_format(store, error);
	return result ? result : list_windows(store, error);
}

void store_close(struct store *store)
{
	if (store->path && store->fd >= 0)
		close(store->fd);
	vec_release(&store->windows);
	free(store->path);
	*store = (struct store){ 0 };
}

int store_put(struct store *store, struct span span, const void *bytes, size_t size,
	      struct error *error)
{
	char *path = store_path(store, span);
	int result = write_whole(store, path, bytes, size, error);
	size_t count = store->windows.count;

	if (!result) {
		fsync(store->fd);
		note_window(store, text_basename(path));
		/* The clock has been set back. */
		if (count && span.start_ns < store->windows.items[count - 1].span.start_ns)
			vec_sort(&store->windows, span_compare);
	}
	free(path);
	return result;
}

static bool is_expired(struct span span, struct retention retention, uint64_t wall_ns)
{
	uint64_t end_ns = span.start_ns + span.duration_ns;

	return end_ns > retention.spared_until_ns && end_ns + retention.age_ns < wall_ns;
}

static void remove_window(struct store *store, const struct stored *window)
{
	char *path = store_path(store, window->span);

	if (unlinkat(store->fd, text_basename(path), 0) && errno != ENOENT)
		log_info("cannot remove %s: %m", path);
	free(path);
	store->bytes -= window->bytes;
}

void store_prune(struct store *store, struct retention retention, uint64_t wall_ns)
{
	struct stored *windows = store->windows.items;
	size_t kept = 0;

	for (size_t at = 0; at < store->windows.count; at++) {
		bool newest = at + 1 == store->windows.count;

		if (!newest && (store->bytes > retention.bytes ||
				is_expired(windows[at].span, retention, wall_ns)))
			remove_window(store, &windows[at]);
		else
			windows[kept++] = windows[at];
	}
	store->windows.count = kept;
}
