#include "discover/discovery.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/walk/claim.h"
#include "target/maps.h"
#include "target/proc.h"

#define FILES_MAX 8192
#define EVICTION_INTERVAL_NS NS_PER_S

struct known_file {
	struct binary_key key;
	struct timespec changed;
	struct binary binary;
	const struct interpreter *interpreter; /* or NULL */
};

struct known_build {
	uint32_t layout;
	struct interpreter interpreter;
};

struct discovery {
	struct discovery_hooks hooks;
	struct table files;  /* by key */
	struct table opened; /* the same, by hash_mapping(): those that this round has opened */
	struct table builds; /* by layout */
	uint32_t last_layout;
	uint64_t evicted_ns;
	struct interpreter one_too_many;
};

struct discovery *discovery_new(const struct discovery_hooks *hooks)
{
	struct discovery *discovery = xcalloc(1, sizeof(*discovery));

	if (hooks)
		discovery->hooks = *hooks;
	return discovery;
}

static void forget_files(struct discovery *discovery)
{
	table_release(&discovery->opened, NULL);
	table_release(&discovery->files, free);
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	forget_files(discovery);
	table_release(&discovery->builds, free);
	free(discovery);
}

/* Anyone can make up new builds, and must not keep real ones out for good. */
static void evict_builds(struct discovery *discovery)
{
	const struct discovery_hooks *hooks = &discovery->hooks;
	struct table kept = { 0 };
	struct known_build *build;

	table_for_each(&discovery->builds, build) {
		if (hooks->is_in_use(hooks->context, &build->interpreter)) {
			table_insert(&kept, hash_number(build->layout), build);
			continue;
		}
		if (hooks->layout)
			hooks->layout(hooks->context, build->layout, NULL);
		free(build);
	}
	log_debug("forgot %zu builds that nothing runs", discovery->builds.count - kept.count);
	table_release(&discovery->builds, NULL);
	forget_files(discovery);
	discovery->builds = kept;
	discovery->evicted_ns = clock_now();
}

void discovery_begin_round(struct discovery *discovery)
{
	table_release(&discovery->opened, NULL);
	if (discovery->builds.count == LAYOUTS_MAX && discovery->hooks.is_in_use &&
	    clock_now() - discovery->evicted_ns >= EVICTION_INTERVAL_NS)
		evict_builds(discovery);
}

const struct interpreter *discovery_interpreter(const struct discovery *discovery, uint32_t layout)
{
	struct known_build *build = table_find(&discovery->builds, hash_number(layout), NULL, NULL);

	return build ? &build->interpreter : NULL;
}

/* A bundle unpacks its libpython anew for each run, so files come and go while builds are few. */
static uint32_t intern(struct discovery *discovery, const struct interpreter *interpreter)
{
	struct known_build *build;

	table_for_each(&discovery->builds, build)
		/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): its padding is zeroed */
		if (!memcmp(&build->interpreter, interpreter, sizeof(*interpreter)))
			return build->layout;
	if (discovery->builds.count == LAYOUTS_MAX)
		return LAYOUT_NONE;
	build = xmalloc(sizeof(*build));
	build->layout = ++discovery->last_layout;
	memcpy(&build->interpreter, interpreter, sizeof(*interpreter));
	table_insert(&discovery->builds, hash_number(build->layout), build);
	if (discovery->hooks.layout)
		discovery->hooks.layout(discovery->hooks.context, build->layout,
					&interpreter->layout);
	return build->layout;
}

static void examine(struct discovery *discovery, struct known_file *known, int fd)
{
	uint64_t page_size = sysconf(_SC_PAGESIZE);
	struct interpreter interpreter;
	struct elf_file file;
	GElf_Phdr text;
	uint64_t start;
	uint32_t id;

	known->binary = (struct binary){ LAYOUT_NONE };
	known->interpreter = NULL;
	if (elf_open(&file, fd))
		return;
	if (elf_text_segment(&file, &text) && runtime_recognise(&file, &interpreter)) {
		id = intern(discovery, &interpreter);
		known->interpreter = discovery_interpreter(discovery, id);
		if (!known->interpreter) {
			discovery->one_too_many = (struct interpreter){
				.ops = interpreter.ops,
				.version = "?",
				.problem =
					"pybpf has met more different interpreters than it has room for"
			};
			known->interpreter = &discovery->one_too_many;
		}
		start = text.p_vaddr / page_size * page_size;
		known->binary = (struct binary){
			.layout = *known->interpreter->problem ? LAYOUT_REFUSED : id,
			.page = text.p_offset / page_size,
			.anchor = interpreter.anchor - start,
			.anchor_pointer =
				interpreter.anchor_pointer ? interpreter.anchor_pointer - start : 0,
			.started = interpreter.started,
		};
	}
	elf_close(&file);
}

static bool has_key(const void *item, const void *key)
{
	return !memcmp(&((const struct known_file *)item)->key, key, sizeof(struct binary_key));
}

/* A file can be written over in place, so it is examined again whenever it has changed. */
static struct known_file *identify(struct discovery *discovery, int fd)
{
	struct known_file *known;
	struct binary_key key;
	struct stat status;
	uint64_t hash;

	if (fstat(fd, &status) || binary_key_read(&discovery->hooks.keys, fd, &key))
		return NULL;
	hash = hash_bytes(&key, sizeof(key), 0);
	known = table_find(&discovery->files, hash, has_key, &key);
	if (!known) {
		if (discovery->files.count == FILES_MAX)
			forget_files(discovery);
		known = xmemdup(&(struct known_file){ key, .changed.tv_nsec = -1 }, sizeof(*known));
		table_insert(&discovery->files, hash, known);
	}
	if (known->changed.tv_sec != status.st_ctim.tv_sec ||
	    known->changed.tv_nsec != status.st_ctim.tv_nsec)
		examine(discovery, known, fd);
	known->changed = status.st_ctim;
	if (discovery->hooks.binary)
		discovery->hooks.binary(discovery->hooks.context, &key, &known->binary);
	return known;
}

/* The subvolumes of btrfs share a device and repeat inode numbers, so those are not enough. */
static uint64_t hash_mapping(const struct mapping *mapping, uint32_t mount_namespace)
{
	uint64_t numbers[] = { mapping->device, mapping->inode, mount_namespace };

	return hash_text(mapping->path, hash_bytes(numbers, sizeof(numbers), 0));
}

static int open_mapped(struct discovery *discovery, int pid, const struct mapping *mapping,
		       uint64_t hash, struct known_file **known)
{
	int fd;

	*known = table_find(&discovery->opened, hash, NULL, NULL);
	if (*known)
		return 0;
	fd = mapping->inode ? maps_open(pid, mapping) : -ENOENT;
	if (fd < 0)
		return fd;
	*known = identify(discovery, fd);
	close(fd);
	if (!*known)
		return -EIO;
	table_insert(&discovery->opened, hash, *known);
	return 0;
}

static inline __u64 claim_read(const void *process, __u64 address)
{
	return memory_word(process, address);
}

static int search(struct discovery *discovery, int pid, const mapping_list *maps,
		  struct finding *finding)
{
	uint32_t mounts = maps->count ? proc_namespace(pid, "mnt") : 0;
	struct memory memory = memory_of_process(pid);
	enum claim best = CLAIM_NONE, claim;
	int outcome = -ENOENT;

	vec_for_each(maps, mapping) {
		struct known_file *known;
		int err =
			open_mapped(discovery, pid, mapping, hash_mapping(mapping, mounts), &known);
		__u64 anchor;

		if (err == -EACCES || err == -EPERM || (err && name_suggests_python(mapping->path)))
			outcome = err;
		if (err || !known->interpreter ||
		    mapping->offset / sysconf(_SC_PAGESIZE) != known->binary.page)
			continue;
		claim = binary_claim(&known->binary, &memory, mapping->start, &anchor);
		log_debug("process %d %s %s %s, from %s", pid,
			  claim == CLAIM_DORMANT ? "has loaded" : "runs",
			  known->interpreter->ops->name, known->interpreter->version,
			  mapping->path);
		if (!claim_wins(claim, anchor, anchor == mapping->start + known->binary.anchor,
				best, finding->anchor))
			continue;
		best = claim;
		finding->interpreter = known->interpreter;
		finding->layout = known->binary.layout;
		finding->anchor = anchor;
		finding->unsure = claim < CLAIM_POSSIBLE;
		if (claim == CLAIM_RUNNING)
			break;
	}
	return best == CLAIM_NONE ? outcome : 0;
}

/* A main thread that has exited looks like a zombie, although its process goes on. */
static int living_thread(int pid, struct proc_stat *stat)
{
	pid_list tids = { 0 };
	int err = proc_stat_read(pid, stat), found = -ESRCH;

	if (err || !stat->exiting)
		return err ? err : pid;
	if (stat->threads > 1)
		proc_list_threads(pid, &tids);
	for (size_t i = 0; i < tids.count && found < 0; i++)
		if (!proc_stat_read(tids.items[i], stat) && !stat->exiting)
			found = tids.items[i];
	vec_release(&tids);
	return found;
}

static int check(const struct finding *finding, int pid)
{
	struct proc_stat stat;
	int tid = living_thread(pid, &stat);

	if (tid < 0)
		return tid;
	return stat.stack == finding->stack ? 0 : -EAGAIN;
}

bool finding_holds(const struct finding *finding, int pid)
{
	return !check(finding, pid);
}

bool name_suggests_python(const char *path)
{
	const char *name = text_basename(path);

	if (text_starts_with(name, "lib"))
		name += strlen("lib");
	return text_starts_with(name, "python") || text_starts_with(name, "pypy");
}

int discovery_inspect(struct discovery *discovery, int pid, struct finding *finding)
{
	mapping_list maps = { 0 };
	struct proc_stat stat;
	int tid = living_thread(pid, &stat), err;

	if (tid < 0)
		return tid;
	if (stat.kernel_thread)
		return -ENOENT;
	*finding = (struct finding){ .stack = stat.stack };
	err = maps_read(tid, MAPS_EXECUTABLE, &maps);
	if (!err)
		err = search(discovery, tid, &maps, finding);
	maps_release(&maps);
	return check(finding, pid) ?: err;
}
