#include "resolve/perf_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "target/proc.h"

#define BYTES_MAX (32 << 20)
#define LINE_MAX_LENGTH 4096
#define NAME_MAX_LENGTH 512
#define REFRESH_INTERVAL_NS (50 * NS_PER_MS)

/* Each refresh may sort all the entries, and must stay a small share of the time. */
#define REFRESH_PER_ENTRY_NS 2000
#define TICKS_SLACK_NS (20 * NS_PER_MS) /* start times and file times are both coarse */

/* The last of "NSpid:\t4242\t7" is the pid that the process knows itself by. */
static long own_pid(int pid)
{
	char status[8192], *line;

	if (proc_read(pid, "status", status, sizeof(status)) <= 0)
		return -1;
	line = strstr(status, "\nNSpid:\t");
	if (!line)
		return pid;
	*strchrnul(line + 1, '\n') = '\0';
	return strtol(strrchr(line, '\t'), NULL, 10);
}

static uint64_t stamp_ns(const struct statx_timestamp *stamp)
{
	return stamp->tv_sec * NS_PER_S + stamp->tv_nsec;
}

/* Writers append, so a file that was there before the process still has the last one's lines. */
static bool belongs_to(const struct perf_map *map, int fd)
{
	struct proc_stat process;
	struct timespec boot;
	struct statx file;
	uint64_t started;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_UID | STATX_MTIME | STATX_BTIME, &file) ||
	    proc_stat_read(map->pid, &process) || clock_gettime(CLOCK_BOOTTIME, &boot))
		return false;
	started = clock_wall() - (boot.tv_sec * NS_PER_S + boot.tv_nsec) + process.started_ns -
		  TICKS_SLACK_NS;
	return (file.stx_uid == map->uid || !file.stx_uid) &&
	       stamp_ns(&file.stx_mtime) >= started &&
	       (!(file.stx_mask & STATX_BTIME) || stamp_ns(&file.stx_btime) >= started);
}

static FILE *open_map(const struct perf_map *map)
{
	int root = proc_open(map->pid, "root", O_PATH), fd;
	FILE *file = NULL;
	char path[64];

	if (root < 0)
		return NULL;
	snprintf(path, sizeof(path), "/tmp/perf-%ld.map", own_pid(map->pid));
	fd = proc_open_regular(root, path);
	close(root);
	if (fd < 0)
		return NULL;
	if (belongs_to(map, fd))
		file = fdopen(fd, "r");
	else
		log_debug("ignoring %s, which process %d did not make", path, map->pid);
	if (!file)
		close(fd);
	return file;
}

static bool parse_number(char **text, uint64_t *number)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*number = strtoull(*text, text, 16);
	return *(*text)++ == ' ';
}

static void take_line(struct perf_map *map, char *text)
{
	struct perf_map_entry entry = { .line = ++map->lines };

	if (!parse_number(&text, &entry.start) || !parse_number(&text, &entry.size) ||
	    *text == '\n' || entry.start + entry.size < entry.start) {
		map->damaged = true;
	} else if (entry.size) {
		entry.name = text_printable_bytes(text, MIN(strcspn(text, "\n"), NAME_MAX_LENGTH));
		vec_push(&map->entries, entry);
	}
}

static void entry_release(struct perf_map_entry *entry)
{
	free(entry->name);
	free(entry->frame);
}

static int by_start(const void *left, const void *right)
{
	const struct perf_map_entry *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* Where a JIT has used its memory again, the later line stands. */
static void put_in_order(struct perf_map *map)
{
	struct perf_map_entry *kept = map->entries.items;
	size_t count = 0;

	vec_sort(&map->entries, by_start);
	vec_for_each(&map->entries, entry) {
		if (!count || entry->start - kept[count - 1].start >= kept[count - 1].size) {
			kept[count++] = *entry;
		} else if (entry->line > kept[count - 1].line) {
			entry_release(&kept[count - 1]);
			kept[count - 1] = *entry;
		} else {
			entry_release(entry);
		}
	}
	map->entries.count = count;
}

void perf_map_read(struct perf_map *map)
{
	size_t lines = map->lines;
	char text[LINE_MAX_LENGTH];

	map->unfinished = false;
	while (map->bytes < BYTES_MAX && fgets(text, sizeof(text), map->file)) {
		if (strchr(text, '\n')) {
			take_line(map, text);
		} else if (feof(map->file)) {
			map->unfinished = true;
			break;
		} else {
			map->damaged = true;
		}
		map->bytes = ftell(map->file);
	}
	fseek(map->file, map->bytes, SEEK_SET);
	if (map->lines != lines)
		put_in_order(map);
}

void perf_map_refresh(struct perf_map *map)
{
	uint64_t now = clock_now();

	if (now < map->refresh_at)
		return;
	if (!map->file)
		map->file = open_map(map);
	if (map->file)
		perf_map_read(map);
	map->refresh_at = now + MAX(REFRESH_INTERVAL_NS, REFRESH_PER_ENTRY_NS * map->entries.count);
}

struct frame *perf_map_find(struct perf_map *map, uint64_t address)
{
	struct perf_map_entry *entry;
	size_t below = vec_count_up_to(&map->entries, start, address);

	entry = below ? &map->entries.items[below - 1] : NULL;
	if (!entry || address - entry->start >= entry->size)
		return NULL;
	if (!entry->frame)
		entry->frame = frame_copy(&(struct frame){
			.kind = FRAME_NATIVE, .name = entry->name, .file = "perf map" });
	return entry->frame;
}

void perf_map_release(struct perf_map *map)
{
	vec_for_each(&map->entries, entry)
		entry_release(entry);
	vec_release(&map->entries);
	if (map->file)
		fclose(map->file);
}
