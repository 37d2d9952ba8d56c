#include "agent/queue.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/store_read.h"

#define OPEN_ENTRY (O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

static void list_queued(int queue, span_list *queued)
{
	int fd = fcntl(queue, F_DUPFD_CLOEXEC, 0);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	char window[NAME_MAX + sizeof(".pb.gz")];
	struct dirent *entry;
	struct span span;

	if (!listing)
		return;
	while ((entry = readdir(listing))) {
		snprintf(window, sizeof(window), "%s.pb.gz", entry->d_name);
		if (store_window_parse(window, &span.start_ns, &span.duration_ns))
			vec_push(queued, span);
	}
	closedir(listing);
	vec_sort(queued, span_compare);
}

int queue_open(const struct store *store, const char *name, span_list *queued, struct error *error)
{
	char directory[64];
	int queue = -1;

	snprintf(directory, sizeof(directory), ".queue-%s", name);
	if (!mkdirat(store->fd, directory, 0755) || errno == EEXIST)
		queue = openat(store->fd, directory,
			       O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (queue < 0)
		return error_set(
			error, -errno,
			"cannot keep a queue in %s/%s: %m\nMake room, or choose another --dir.",
			store->path, directory);
	list_queued(queue, queued);
	return queue;
}

int queue_add(int queue, struct span span)
{
	int fd = openat(queue, span_name(span).text, OPEN_ENTRY | O_CREAT | O_EXCL, 0644);

	return fd < 0 ? -errno : close(fd);
}

void queue_remove(int queue, struct span span)
{
	unlinkat(queue, span_name(span).text, 0);
}

size_t queue_progress(int queue, struct span span)
{
	struct stat status;

	return fstatat(queue, span_name(span).text, &status, AT_SYMLINK_NOFOLLOW) ? 0
										  : status.st_size;
}

void queue_set_progress(int queue, struct span span, size_t done)
{
	int fd = openat(queue, span_name(span).text, OPEN_ENTRY);

	if (fd < 0)
		return;
	(void)!ftruncate(fd, done);
	close(fd);
}
