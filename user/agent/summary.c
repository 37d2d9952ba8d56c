#include "agent/summary.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "agent/store_read.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define HOUR_NS (3600 * NS_PER_S)
#define HOUR_BYTES_MAX (256 << 20)
#define RECORD_END "\t."

struct record {
	struct span window;
	char *fields;
};

struct summary_reader {
	const char *directory;
	uint64_t hour; /* the one that is loaded */
	char *text;
	VEC(struct record) records;
};

struct summary_backfill {
	char *directory;
	pthread_t thread;
	atomic_bool stopping;
};

int summary_list_windows(const char *directory, span_list *windows, struct error *error)
{
	DIR *listing = opendir(directory);
	struct dirent *entry;
	struct span span;

	if (!listing)
		return error_set(error, -errno, "cannot list %s: %m", directory);
	while ((entry = readdir(listing)))
		if (store_window_parse(entry->d_name, &span.start_ns, &span.duration_ns))
			vec_push(windows, span);
	closedir(listing);
	vec_sort(windows, span_compare);
	return 0;
}

/* The samples of one version of one service. */
struct usage {
	const char *service, *version;
	uint64_t count;
};

static const char *label_text(const struct labels *labels, const struct labels *stamp,
			      const char *key)
{
	const struct label *label = stamp ? labels_find(stamp, key) : NULL;

	label = label ?: labels_find(labels, key);
	return label ? label->text : NULL;
}

static int usage_compare(const void *left, const void *right)
{
	const struct usage *a = left, *b = right;

	return strcmp(a->service, b->service) ?: strcmp(a->version, b->version);
}

static void write_field(FILE *out, enum summary_field field, const char *text)
{
	char *printable = text_printable(text);

	fprintf(out, "\t%c%s", field, printable);
	free(printable);
}

static void write_services(FILE *out, const struct profile *window, const struct labels *stamp)
{
	size_t count = profile_labels_count(window);
	struct usage *usages = xcalloc(count, sizeof(*usages));
	uint64_t samples = 0;

	for (size_t i = 0; i < count; i++) {
		const struct labels *labels = profile_labels(window, i);

		usages[i].service =
			label_text(labels, stamp, LABEL_SERVICE) ?: labels_service(labels);
		usages[i].version = label_text(labels, stamp, LABEL_VERSION) ?: "";
	}
	for (size_t i = 0; i < profile_entry_count(window); i++) {
		const struct profile_entry *entry = profile_entry(window, i);

		if (!profile_entry_waits(window, entry))
			usages[entry->labels].count += entry->count;
	}
	qsort(usages, count, sizeof(*usages), usage_compare);
	for (size_t i = 0; i < count; i++) {
		const struct usage *usage = &usages[i];

		if (!i || strcmp(usage->service, usage[-1].service) != 0)
			write_field(out, SUMMARY_SERVICE, usage->service);
		if (*usage->version && (!i || usage_compare(usage, usage - 1)))
			write_field(out, SUMMARY_VERSION, usage->version);
		samples += usage->count;
		if (i + 1 < count && !strcmp(usage->service, usage[1].service))
			continue;
		fprintf(out, "\t%c%" PRIu64, SUMMARY_CPU,
			(uint64_t)(samples * profile_about(window)->measure.period_ns / NS_PER_MS));
		samples = 0;
	}
	free(usages);
}

static void write_deaths(FILE *out, const struct profile *window, const struct labels *stamp)
{
	const struct profile_info *info = profile_about(window);

	for (size_t i = 0; i < profile_event_count(window); i++) {
		const struct profile_event *event = profile_event(window, i);
		const struct labels *labels = profile_labels(window, event->labels);
		const struct label *oom = labels_find(&event->attributes, "oom");
		char *text;

		if (event->kind != EVENT_DEATH)
			continue;
		text = xasprintf("%" PRIu64 " %s",
				 event->time_ns - info->start_ns + info->start_wall_ns,
				 oom && oom->number
					 ? "out of memory"
					 : label_text(&event->attributes, NULL, "signal") ?: "");
		write_field(out, SUMMARY_SERVICE,
			    label_text(labels, stamp, LABEL_SERVICE) ?: labels_service(labels));
		write_field(out, SUMMARY_DEATH, text);
		free(text);
	}
}

char *summary_of_window(const struct profile *window, const struct labels *stamp)
{
	char *fields = NULL;
	size_t size;
	FILE *out = open_memstream(&fields, &size);

	write_services(out, window, stamp);
	write_deaths(out, window, stamp);
	fclose(out);
	return fields;
}

char *summary_of_file(const char *directory, struct span span)
{
	char *path = xasprintf("%s/%s.pb.gz", directory, span_name(span).text), *fields = NULL;
	struct profile *window;
	struct stat status;

	if (!stat(path, &status)) {
		window = store_window_read(path, &status, &(struct error){ 0 });
		fields = window ? summary_of_window(window, NULL)
				: xasprintf("\t%c", SUMMARY_UNREADABLE);
		profile_free(window);
	}
	free(path);
	return fields;
}

/* The agent may be root in a directory that is a user's, so no link in it is followed. */
static int open_summaries(const char *directory, bool create)
{
	char *path = xasprintf("%s/" SUMMARY_DIRECTORY, directory);
	bool fresh = create && !mkdir(path, 0755);
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat store;

	if (fresh && !stat(directory, &store))
		(void)!fchown(fd, store.st_uid, store.st_gid);
	free(path);
	return fd;
}

/* An hour's file is named for its start, in seconds since 1970. */
static int open_hour(const char *directory, uint64_t hour, int flags, struct stat *status)
{
	int summaries = open_summaries(directory, flags & O_CREAT), fd;
	char name[24];

	if (summaries < 0)
		return -1;
	snprintf(name, sizeof(name), "%" PRIu64, hour * 3600);
	fd = openat(summaries, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
	close(summaries);
	if (fd >= 0 && (fstat(fd, status) || !S_ISREG(status->st_mode) || status->st_nlink > 1)) {
		close(fd);
		return -1;
	}
	return fd;
}

void summary_append(const char *directory, struct span window, const char *fields)
{
	struct stat status;
	int fd = open_hour(directory, window.start_ns / HOUR_NS, O_WRONLY | O_CREAT | O_APPEND,
			   &status);
	char *record;

	if (fd < 0)
		return;
	record = xasprintf("\n%s%s" RECORD_END, span_name(window).text, fields);
	(void)!write(fd, record, strlen(record));
	free(record);
	close(fd);
}

uint64_t summary_prune(const char *directory, uint64_t oldest_ns)
{
	int fd = open_summaries(directory, false);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	uint64_t bytes = 0, seconds;
	struct dirent *entry;
	struct stat status;

	if (!listing)
		return 0;
	while ((entry = readdir(listing))) {
		if (!text_to_number(entry->d_name, 0, INT64_MAX, &seconds))
			continue;
		if (seconds / 3600 < oldest_ns / HOUR_NS)
			unlinkat(fd, entry->d_name, 0);
		else if (!fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
			bytes += status.st_blocks * 512;
	}
	closedir(listing);
	return bytes;
}

struct summary_reader *summary_reader_new(const char *directory)
{
	struct summary_reader *reader = xmalloc(sizeof(*reader));

	*reader = (struct summary_reader){ .directory = directory, .hour = UINT64_MAX };
	return reader;
}

void summary_reader_free(struct summary_reader *reader)
{
	vec_release(&reader->records);
	free(reader->text);
	free(reader);
}

static void note_record(struct summary_reader *reader, char *line)
{
	struct record record;

	if (!text_ends_with(line, RECORD_END))
		return;
	line[strlen(line) - strlen(RECORD_END)] = '\0';
	record.window.start_ns = strtoull(line, &line, 10);
	if (*line != '-')
		return;
	record.window.duration_ns = strtoull(line + 1, &record.fields, 10);
	vec_push(&reader->records, record);
}

static void load_hour(struct summary_reader *reader, uint64_t hour)
{
	struct stat status;
	int fd = open_hour(reader->directory, hour, O_RDONLY, &status);
	ssize_t size;

	reader->hour = hour;
	reader->records.count = 0;
	if (fd < 0)
		return;
	free(reader->text);
	size = MIN(status.st_size, HOUR_BYTES_MAX);
	reader->text = xmalloc(size + 1);
	size = read(fd, reader->text, size);
	size = MAX(size, 0);
	close(fd);
	reader->text[size] = '\0';
	/* A crash may leave zeroes in a file, which must not hide the records after them. */
	for (char *line = reader->text, *end; line < reader->text + size; line = end + 1) {
		end = strchrnul(line, '\n');
		*end = '\0';
		note_record(reader, line);
	}
	vec_sort(&reader->records, span_compare);
}

char *summary_find(struct summary_reader *reader, struct span window)
{
	const struct record *found;

	if (reader->hour != window.start_ns / HOUR_NS)
		load_hour(reader, window.start_ns / HOUR_NS);
	if (!reader->records.count)
		return NULL;
	found = bsearch(&window, reader->records.items, reader->records.count, sizeof(*found),
			span_compare);
	return found && found->window.duration_ns == window.duration_ns ? found->fields : NULL;
}

static void *backfill_run(void *context)
{
	struct summary_backfill *backfill = context;
	struct summary_reader *reader = summary_reader_new(backfill->directory);
	span_list windows = { 0 };

	summary_list_windows(backfill->directory, &windows, &(struct error){ 0 });
	for (size_t i = windows.count; i-- && !backfill->stopping;) {
		struct span window = windows.items[i];
		char *fields;

		if (summary_find(reader, window))
			continue;
		fields = summary_of_file(backfill->directory, window);
		if (fields)
			summary_append(backfill->directory, window, fields);
		free(fields);
	}
	vec_release(&windows);
	summary_reader_free(reader);
	malloc_trim(0);
	return NULL;
}

struct summary_backfill *summary_backfill_start(const char *directory)
{
	struct summary_backfill *backfill = xcalloc(1, sizeof(*backfill));

	backfill->directory = xstrdup(directory);
	backfill->thread = thread_start("pybpf-summary", backfill_run, backfill);
	return backfill;
}

void summary_backfill_stop(struct summary_backfill *backfill)
{
	backfill->stopping = true;
	pthread_join(backfill->thread, NULL);
	free(backfill->directory);
	free(backfill);
}
