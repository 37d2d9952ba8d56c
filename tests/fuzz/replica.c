#include "tests/fuzz/replica.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "discover/discovery.h"
#include "runtime/cpython/asyncio.h"
#include "runtime/cpython/gc.h"
#include "runtime/cpython/heap_scan.h"
#include "target/maps.h"
#include "tests/fuzz/harness.h"

#define LINE_SIZE 64
#define LINE_WORDS (LINE_SIZE / 8)
#define LINE_LATER 1 /* in an address: the line turns into this while it is being read */
#define READ_MAX (1 << 20)
#define GREENLET_SIZE 256
#define GREENLETS_KEPT 4
#define SLEEP_MAX_US 1000000

struct line {
	uint64_t address;
	uint64_t words[LINE_WORDS];
};

/* An input. */
struct replica {
	char key;
	char file[255]; /* the interpreter's */
	uint64_t anchor;
	uint32_t variant;
	uint32_t change_after; /* so many reads */
	struct {
		uint64_t at, value;	    /* nothing where `at` is 0 */
	} exports[2];			    /* changes to the file's debug offsets */
	struct address_range extension;	    /* greenlet's */
	uint64_t greenlets[GREENLETS_KEPT]; /* all of the heap that is searched; or 0 */
	struct line lines[];
};

struct replayer {
	struct instance instance;
	struct table lines;
	size_t reads, change_after;
};

struct recorder {
	struct instance instance;
	struct memory real;
	VEC(struct line) lines;
};

#define owner_of(type, pointer) ((type *)((char *)(pointer)-offsetof(type, instance.memory)))

static uint64_t slept_us;

/* The linker puts this in usleep()'s place. No process may keep a reading waiting for long. */
int __wrap_usleep(useconds_t duration);
int __wrap_usleep(useconds_t duration)
{
	slept_us += duration;
	expect(slept_us <= SLEEP_MAX_US);
	return 0;
}

static const struct replica *current;

/* And this in heap_scan()'s. A whole heap would bury what matters. */
int __real_heap_scan(int pid, struct heap_scan *scan);
int __wrap_heap_scan(int pid, struct heap_scan *scan);
int __wrap_heap_scan(int pid, struct heap_scan *scan)
{
	scan->mapped = current->extension;
	for (size_t at = 0; at < GREENLETS_KEPT; at++)
		scan->visit(scan, current->greenlets[at], GREENLET_SIZE);
	return scan->mapped.end ? 0 : -ENOENT;
}

static const struct line *find_line(const struct replayer *replayer, uint64_t address)
{
	const struct line *later = NULL;

	if (replayer->reads > replayer->change_after)
		later = table_find(&replayer->lines, hash_number(address | LINE_LATER), NULL, NULL);
	return later ?: table_find(&replayer->lines, hash_number(address), NULL, NULL);
}

/* Zeroes follow a line that is there, so that a length can grow past what was captured. */
static int replay(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct replayer *replayer = owner_of(struct replayer, memory);

	replayer->reads++;
	if (size > READ_MAX)
		return -EFAULT;
	for (size_t done = 0, part; done < size; done += part) {
		size_t skip = (address + done) % LINE_SIZE;
		const struct line *line = find_line(replayer, address + done - skip);

		part = line ? MIN(LINE_SIZE - skip, size - done) : size - done;
		if (line)
			memcpy((char *)to + done, (const char *)line->words + skip, part);
		else if (done)
			memset((char *)to + done, 0, part);
		else
			return -EFAULT;
	}
	return 0;
}

static int record(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct recorder *recorder = owner_of(struct recorder, memory);
	int err = memory_read(&recorder->real, address, to, size);

	for (uint64_t at = address / LINE_SIZE * LINE_SIZE; !err && at < address + size;
	     at += LINE_SIZE) {
		struct line line = { .address = at };
		bool known = false;

		vec_for_each(&recorder->lines, other)
			known |= other->address == at;
		if (!known && !memory_read(&recorder->real, at, line.words, LINE_SIZE))
			vec_push(&recorder->lines, line);
	}
	return err;
}

/* Each file is looked at once. It has no `ops` if it holds no runtime. */
static const struct interpreter *interpreter_in(const char *path)
{
	static struct table known;
	struct interpreter *interpreter = table_find(&known, hash_text(path, 0), NULL, NULL);
	struct elf_file file;
	int fd;

	if (interpreter)
		return interpreter;
	interpreter = xcalloc(1, sizeof(*interpreter));
	table_insert(&known, hash_text(path, 0), interpreter);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return interpreter;
	if (!elf_open(&file, fd)) {
		if (!runtime_recognise(&file, interpreter))
			interpreter->ops = NULL;
		elf_close(&file);
	}
	close(fd);
	return interpreter;
}

/* A user chooses the file as well as the memory. False if pybpf would refuse the result. */
static bool change_exports(const struct replica *replica, struct interpreter *interpreter)
{
	struct cpython_build *build = (struct cpython_build *)interpreter->notes;
	struct layout *layout = &interpreter->layout;
	bool untested;

	if (layout->kind != RUNTIME_CPYTHON || !(replica->exports[0].at | replica->exports[1].at))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(replica->exports); i++)
		if (replica->exports[i].at - 1 < ARRAY_SIZE(build->exports.offsets))
			build->exports.offsets[replica->exports[i].at - 1] =
				replica->exports[i].value;
	if (cpython_layout_derive(build, &layout->cpython, &untested))
		return false;
	asyncio_layout_derive(build, &layout->cpython, &layout->asyncio);
	cpython_latency_derive(build, &layout->latency);
	return true;
}

/* No process has pid 0, so nothing that is looked up in /proc is found. */
static struct instance instance_of(const struct interpreter *interpreter, uint64_t anchor,
				   struct memory memory)
{
	return (struct instance){
		.process = { .runtime = "",
			     .version = "",
			     .name = "",
			     .traits = interpreter->traits },
		.interpreter = interpreter,
		.memory = memory,
		.anchor = anchor,
	};
}

static size_t run_reading(const struct reading *reading, struct instance *instance,
			  uint32_t variant)
{
	size_t found;

	slept_us = 0;
	found = reading->run(instance, variant);
	if (instance->interpreter->ops->release)
		instance->interpreter->ops->release(instance);
	return found;
}

static size_t line_count(size_t size)
{
	return size < sizeof(struct replica)
		       ? 0
		       : (size - sizeof(struct replica)) / sizeof(struct line);
}

size_t replica_read(const struct reading *reading, const uint8_t *data, size_t size)
{
	const struct replica *replica = (const struct replica *)data;
	struct interpreter interpreter;
	struct replayer replayer;
	size_t found;

	if (!line_count(size) || !memchr(replica->file, '\0', sizeof(replica->file)))
		return 0;
	interpreter = *interpreter_in(replica->file);
	if (!interpreter.ops || !change_exports(replica, &interpreter))
		return 0;
	replayer = (struct replayer){
		instance_of(&interpreter, replica->anchor, (struct memory){ .read = replay }),
		.change_after = replica->change_after,
	};
	for (size_t at = 0; at < line_count(size); at++)
		table_insert(&replayer.lines, hash_number(replica->lines[at].address),
			     (void *)&replica->lines[at]);
	current = replica;
	found = run_reading(reading, &replayer.instance, replica->variant);
	table_release(&replayer.lines, NULL);
	return found;
}

static void ignore_run(struct heap_scan *scan, uint64_t address, size_t size)
{
}

/* The process has written the address of each greenlet's C++ object to our standard input. */
static void describe_greenlets(int pid, struct replica *replica)
{
	struct heap_scan scan = { .library = "_greenlet.", .visit = ignore_run };

	if (__real_heap_scan(pid, &scan))
		return;
	replica->extension = scan.mapped;
	expect(fread(replica->greenlets, sizeof(*replica->greenlets), GREENLETS_KEPT, stdin));
}

static void describe(int pid, struct replica *replica)
{
	struct discovery *discovery = discovery_new(&(struct discovery_hooks){ 0 });
	mapping_list maps = { 0 };
	struct finding finding;

	expect(!discovery_inspect(discovery, pid, &finding));
	expect(!maps_read(pid, MAPS_EXECUTABLE, &maps));
	replica->anchor = finding.anchor;
	vec_for_each(&maps, mapping)
		if (!*replica->file && mapping->inode && interpreter_in(mapping->path)->ops)
			snprintf(replica->file, sizeof(replica->file), "%s", mapping->path);
	expect(interpreter_in(replica->file)->ops);
	describe_greenlets(pid, replica);
	maps_release(&maps);
	discovery_free(discovery);
}

void replica_capture(const struct reading *reading, int pid, const char *path)
{
	static struct replica header;
	struct recorder recorder = { .real = memory_of_process(pid) };
	struct replica *replica;
	size_t found, size;
	FILE *file;

	if (!header.anchor)
		describe(pid, &header);
	header.key = reading->key;
	current = &header;
	recorder.instance = instance_of(interpreter_in(header.file), header.anchor,
					(struct memory){ .read = record });
	found = run_reading(reading, &recorder.instance, 0);
	if (found && recorder.lines.count) {
		size = sizeof(header) + recorder.lines.count * sizeof(struct line);
		replica = memcpy(xmalloc(size), &header, sizeof(header));
		memcpy(replica->lines, recorder.lines.items, size - sizeof(header));
		expect(replica_read(reading, (uint8_t *)replica, size) == found);
		file = fopen(path, "we");
		expect(file && fwrite(replica, size, 1, file) && !fclose(file));
		free(replica);
	}
	vec_release(&recorder.lines);
}

struct mutator {
	struct replica *replica;
	size_t count;
	unsigned int seed;
};

static size_t pick(struct mutator *mutator, size_t count)
{
	return rand_r(&mutator->seed) % count;
}

/* Lines are in the order of their first reading, so those of related objects lie close. */
static struct line *pick_near(struct mutator *mutator, const struct line *line)
{
	size_t reach = pick(mutator, 2) ? 8 : mutator->count;
	size_t at = line - mutator->replica->lines + pick(mutator, 2 * reach + 1);

	return &mutator->replica->lines[(at + 8 * mutator->count - reach) % mutator->count];
}

static uint64_t pick_edge(struct mutator *mutator)
{
	uint64_t edge = 1ULL << pick(mutator, pick(mutator, 2) ? 16 : 64);

	edge += pick(mutator, 3) - 1;
	return pick(mutator, 4) ? edge : -edge;
}

static void mutate_line(struct mutator *mutator, struct line *line, const struct line *other)
{
	uint64_t *word = &line->words[pick(mutator, LINE_WORDS)];

	switch (pick(mutator, 8)) {
	case 0:
		*word = 0;
		break;
	case 1:
		*word = pick_edge(mutator);
		break;
	case 2:
		*word += (pick(mutator, 17) - 8) << (pick(mutator, 2) ? 0 : 3);
		break;
	case 3: /* this and the next make the cycles, and put one type in another's place */
		*word = other->words[pick(mutator, LINE_WORDS)];
		break;
	case 4:
		*word = (other->address & ~LINE_LATER) + 8 * pick(mutator, LINE_WORDS);
		break;
	case 5:
		*word ^= 1ULL << pick(mutator, 64);
		break;
	default:
		LLVMFuzzerMutate((uint8_t *)line->words, LINE_SIZE, LINE_SIZE);
	}
}

static void mutate_header(struct mutator *mutator)
{
	struct replica *replica = mutator->replica;
	size_t which = pick(mutator, ARRAY_SIZE(replica->exports));

	if (!pick(mutator, 4)) {
		replica->variant = rand_r(&mutator->seed);
		return;
	}
	replica->exports[which].at = pick(mutator, sizeof(struct cpython_exports) / 8);
	replica->exports[which].value =
		pick(mutator, 2) ? 8 * pick(mutator, 64) : pick_edge(mutator);
}

size_t replica_mutate(uint8_t *data, size_t size, size_t limit, unsigned int seed)
{
	struct mutator mutator = { (struct replica *)data, line_count(size), seed };
	struct line *line, *other;
	size_t choice;

	if (!mutator.count)
		return size;
	line = &mutator.replica->lines[pick(&mutator, mutator.count)];
	other = pick_near(&mutator, line);
	choice = pick(&mutator, 16);
	if (choice < 2) {
		mutate_header(&mutator);
	} else if (choice == 2) {
		line->address = 0; /* as if it were paged out */
	} else if (choice < 5 && line_count(limit) > mutator.count) {
		line = memcpy(&mutator.replica->lines[mutator.count], line, sizeof(*line));
		line->address |= LINE_LATER;
		mutator.replica->change_after = pick(&mutator, 2 * mutator.count);
		mutate_line(&mutator, line, other);
		return (uint8_t *)(line + 1) - data;
	} else {
		mutate_line(&mutator, line, other);
	}
	return size;
}
