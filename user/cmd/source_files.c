#include "cmd/source_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/source.h"
#include "base/table.h"
#include "target/proc.h"

/* A set of roots has a bit for each. The first two stand for no descriptor. */
typedef uint64_t root_set;
#define ROOT_OURS 0
#define ROOT_UNKNOWN 1
#define ROOTS_MAX 64

struct root {
	int directory;
	int mounts; /* the namespace, whose mounts would otherwise go with its last process */
	uint32_t namespace;
	dev_t device;
	ino_t inode;
};

struct source_files {
	struct root roots[ROOTS_MAX];
	size_t count;
	struct table by_pid, by_path; /* of root_set */
};

static bool root_describe(struct root *root, int pid)
{
	struct stat status;

	*root = (struct root){ .directory = proc_open(pid, "root", O_PATH | O_DIRECTORY),
			       .namespace = proc_namespace(pid, "mnt") };
	if (root->directory < 0)
		return false;
	if (fstat(root->directory, &status) || !root->namespace) {
		close(root->directory);
		return false;
	}
	root->device = status.st_dev;
	root->inode = status.st_ino;
	return true;
}

struct source_files *source_files_new(void)
{
	struct source_files *files = xcalloc(1, sizeof(*files));

	if (root_describe(&files->roots[ROOT_OURS], getpid()))
		close(files->roots[ROOT_OURS].directory);
	files->count = ROOT_UNKNOWN + 1;
	return files;
}

void source_files_free(struct source_files *files)
{
	if (!files)
		return;
	for (size_t at = ROOT_UNKNOWN + 1; at < files->count; at++) {
		close(files->roots[at].directory);
		if (files->roots[at].mounts >= 0)
			close(files->roots[at].mounts);
	}
	table_release(&files->by_pid, free);
	table_release(&files->by_path, free);
	free(files);
}

/* One that has exited already is taken to have had the first root that is in its namespace. */
static size_t root_of(struct source_files *files, const struct process *process)
{
	struct root root;
	bool alive = root_describe(&root, process->pid);

	for (size_t at = 0; at < files->count; at++) {
		const struct root *known = &files->roots[at];

		if (!alive && known->namespace == process->mount_namespace)
			return at;
		if (alive && known->namespace == root.namespace && known->device == root.device &&
		    known->inode == root.inode) {
			close(root.directory);
			return at;
		}
	}
	if (alive && files->count < ROOTS_MAX) {
		root.mounts = proc_open(process->pid, "ns/mnt", O_RDONLY);
		files->roots[files->count] = root;
		return files->count++;
	}
	if (alive)
		close(root.directory);
	return ROOT_UNKNOWN;
}

static void add_roots(struct table *table, uint64_t hash, root_set roots)
{
	root_set *known = table_find(table, hash, NULL, NULL);

	if (known)
		*known |= roots;
	else
		table_insert(table, hash, xmemdup(&roots, sizeof(roots)));
}

void source_files_add_process(struct source_files *files, const struct process *process)
{
	add_roots(&files->by_pid, hash_number(process->pid), 1ULL << root_of(files, process));
}

static root_set roots_of_labels(const struct source_files *files, const struct labels *labels)
{
	const struct label *pid = labels_find(labels, LABEL_PID);
	const root_set *known =
		pid ? table_find(&files->by_pid, hash_number(pid->number), NULL, NULL) : NULL;

	if (known)
		return *known;
	return 1ULL << (labels_find(labels, LABEL_CONTAINER) ? ROOT_UNKNOWN : ROOT_OURS);
}

void source_files_index(struct source_files *files, const struct profile *profile)
{
	root_set *by_frame = xcalloc(profile_frame_count(profile), sizeof(*by_frame));

	for (size_t id = 0; id < profile_entry_count(profile); id++) {
		const struct profile_entry *entry = profile_entry(profile, id);
		root_set roots = roots_of_labels(files, profile_labels(profile, entry->labels));

		for (uint32_t at = 0; at < entry->depth; at++)
			by_frame[entry->frames[at]] |= roots;
	}
	for (size_t id = 0; id < profile_event_count(profile); id++) {
		const struct profile_event *event = profile_event(profile, id);
		root_set roots = roots_of_labels(files, profile_labels(profile, event->labels));

		for (size_t at = 0; at < profile_event_frame_count(event); at++)
			by_frame[event->frames[at]] |= roots;
	}
	for (size_t id = 0; id < profile_frame_count(profile); id++) {
		const struct frame *frame = profile_frame(profile, id);

		add_roots(&files->by_path, hash_text(frame->path ?: frame->file, 0), by_frame[id]);
	}
	free(by_frame);
}

static char *read_in(const struct source_files *files, size_t root, const char *path, size_t *size)
{
	int directory = files->roots[root].directory, found;
	char *text;

	if (root <= ROOT_UNKNOWN)
		return root == ROOT_OURS ? source_read(path, size) : NULL;
	found = *path == '/' ? proc_open_beneath(directory, path) : -1;
	if (found < 0)
		return NULL;
	text = source_read_beneath(directory, found, size);
	close(found);
	return text;
}

char *source_files_read(void *context, const char *path, size_t *size)
{
	const struct source_files *files = context;
	const root_set *roots = table_find(&files->by_path, hash_text(path, 0), NULL, NULL);
	char *text = NULL;

	for (size_t root = 0; roots && root < files->count; root++) {
		size_t other_size = 0;
		char *other;
		bool agrees;

		if (!(*roots & 1ULL << root))
			continue;
		other = read_in(files, root, path, &other_size);
		agrees = other && (!text || (other_size == *size && !memcmp(text, other, *size)));
		free(text);
		text = other;
		*size = other_size;
		if (!agrees) {
			free(text);
			return NULL;
		}
	}
	return text;
}
