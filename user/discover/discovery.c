#include "discover/discovery.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "target/maps.h"
#include "target/proc.h"

#define FILES_MAX 8192
#define EVICTION_INTERVAL_NS NS_PER_S

struct known_file {
	uint64_t identity[2]; /* device and inode, as in /proc/PID/maps */
	struct timespec changed;
	unsigned int round;

	struct binary_key key;
	struct binary binary;
	const struct interpreter *interpreter; /* or NULL */
};

struct known_build {
	uint32_t layout;
	struct interpreter interpreter;
};

struct discovery {
	struct discovery_hooks hooks;
	struct table files;
	struct table builds; /* by layout */
	uint32_t last_layout;
	uint64_t evicted_ns;
	struct interpreter one_too_many;
	unsigned int round;
};

struct discovery *discovery_new(const struct discovery_hooks *hooks)
{
	struct discovery *discovery = xcalloc(1, sizeof(*discovery));

	if (hooks)
		discovery->hooks = *hooks;
	discovery->round = 1;
	return discovery;
}

void discovery_free(struct discovery *discovery)
{
	if (!discovery)
		return;
	table_release(&discovery->files, free);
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
	table_release(&discovery->files, free);
	discovery->builds = kept;
	discovery->evicted_ns = clock_now();
}

void discovery_begin_round(struct discovery *discovery)
{
	discovery->round++;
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
		known->binary = (struct binary){
			.layout = *known->interpreter->problem ? LAYOUT_REFUSED : id,
			.page = text.p_offset / page_size,
			.anchor = interpreter.anchor - text.p_vaddr / page_size * page_size,
		};
	}
	elf_close(&file);
}

static bool has_identity(const void *item, const void *identity)
{
	const struct known_file *known = item;

	return !memcmp(known->identity, identity, sizeof(known->identity));
}

static struct known_file *find_or_add(struct discovery *discovery, const struct mapping *mapping)
{
	uint64_t identity[2] = { mapping->device, mapping->inode };
	uint64_t hash = hash_bytes(identity, sizeof(identity), 0);
	struct known_file *known = table_find(&discovery->files, hash, has_identity, identity);

	if (known)
		return known;
	if (discovery->files.count == FILES_MAX)
		table_release(&discovery->files, free);
	known = xcalloc(1, sizeof(*known));
	memcpy(known->identity, identity, sizeof(identity));
	table_insert(&discovery->files, hash, known);
	return known;
}

/* An inode's number is used again, so each round checks that it is still the file that it was. */
static int refresh(struct discovery *discovery, struct known_file *known, int pid,
		   const struct mapping *mapping)
{
	struct stat status;
	int fd;

	if (known->round == discovery->round)
		return 0;
	fd = maps_open(pid, mapping);
	if (fd < 0)
		return fd;
	if (fstat(fd, &status)) {
		close(fd);
		return -EIO;
	}
	if (!known->round || known->changed.tv_sec != status.st_ctim.tv_sec ||
	    known->changed.tv_nsec != status.st_ctim.tv_nsec) {
		examine(discovery, known, fd);
		known->changed = status.st_ctim;
		known->key = (struct binary_key){ status.st_size, status.st_ino, status.st_mtime };
	}
	close(fd);
	known->round = discovery->round;
	if (discovery->hooks.binary)
		discovery->hooks.binary(discovery->hooks.context, &known->key, &known->binary);
	return 0;
}

static int search(struct discovery *discovery, int pid, const mapping_list *maps,
		  struct finding *finding)
{
	int outcome = -ENOENT;

	vec_for_each(maps, mapping) {
		struct known_file *known = mapping->inode ? find_or_add(discovery, mapping) : NULL;
		int err = known ? refresh(discovery, known, pid, mapping) : -ENOENT;

		if (err == -EACCES || err == -EPERM)
			outcome = err;
		if (err || !known->interpreter ||
		    mapping->offset / sysconf(_SC_PAGESIZE) != known->binary.page)
			continue;
		log_debug("process %d runs %s %s, from %s", pid, known->interpreter->ops->name,
			  known->interpreter->version, mapping->path);
		finding->interpreter = known->interpreter;
		finding->layout = known->binary.layout;
		finding->anchor = mapping->start + known->binary.anchor;
		return 0;
	}
	return outcome;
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
