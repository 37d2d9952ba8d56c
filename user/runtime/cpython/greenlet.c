/*
 * Nothing keeps a list of greenlets. The collector's lists are reordered while they are read, and
 * free-threaded builds have none, so the heap is searched instead: each greenlet has a C++ object
 * that starts with a pointer into the extension, and the two point at each other.
 */
#include "runtime/cpython/greenlet.h"

#include <string.h>

#include "base/text.h"
#include "runtime/cpython/build.h"
#include "runtime/cpython/heap_scan.h"

#define VERSION(major, minor, micro) ((major) << 16 | (minor) << 8 | (micro))
#define OLDEST VERSION(2, 0, 0)
#define OLDEST_FOR_3_12 VERSION(3, 0, 3) /* before it, a parked frame had no link to its caller */
#define SELF_MOVED VERSION(3, 1, 1)
#define UNKNOWN VERSION(3, 6, 0)

#define GREENLETS_MAX (1 << 22)
#define NAME_CHARACTERS 1024
#define TRIES_MAX 8
#define TLS_MODULES_MAX 128
#define TLS_WORDS_MAX 8

/* Of greenlet::Greenlet, in TGreenlet.hpp. */
struct greenlet_layout {
	uint32_t self_first, self_last; /* where the pointer to its Python object may be */
	uint32_t stack_stop;		/* all ones in a thread's main greenlet */
	uint32_t top_frame;		/* a frame object while it is parked */
};

struct search {
	struct heap_scan scan;
	struct task_reader *reader;
	const struct instance *instance;
	const struct cpython_heap *heap;
	struct greenlet_layout layout;
	uint64_t *words; /* of the run of pages at hand */
	address_list found;
};

static bool layout_of(const char *version, uint32_t minor, struct greenlet_layout *layout)
{
	uint32_t number = 0, shift = minor < 11 ? 16 : 0; /* exc_info had three parts */
	char *end;

	for (int part = 0; part < 3; part++, version = end + (*end == '.'))
		number = number << 8 | MIN(strtoul(version, &end, 10), 255);
	if (number < (minor < 12 ? OLDEST : OLDEST_FOR_3_12) || number >= UNKNOWN)
		return false;
	if (number >= SELF_MOVED)
		*layout = (struct greenlet_layout){ 8, 8, 64 + shift, 104 + shift };
	else
		*layout = (struct greenlet_layout){ 104, 192, 56 + shift, 96 + shift };
	return true;
}

/* A PyGreenlet has its weak references, its dict, and then the C++ object. */
static uint64_t object_of(const struct search *search, uint64_t implementation)
{
	const struct cpython_heap *heap = search->heap;

	for (uint32_t at = search->layout.self_first; at <= search->layout.self_last; at += 8) {
		uint64_t self = cpython_word(heap, implementation + at);

		if (self &&
		    cpython_word(heap, self + heap->layout.object_body + 16) == implementation)
			return self;
	}
	return 0;
}

static void search_run(struct heap_scan *scan, uint64_t address, size_t size)
{
	struct search *search = (struct search *)scan;
	const uint64_t *words = search->words;

	if (reader_is_spent(search->reader) ||
	    memory_read(&search->instance->memory, address, search->words, size))
		return;
	for (size_t at = 0; at < size / sizeof(*words) && search->found.count < GREENLETS_MAX; at++)
		if (words[at] - scan->mapped.start < scan->mapped.end - scan->mapped.start &&
		    object_of(search, address + at * sizeof(*words)))
			vec_push(&search->found, address + at * sizeof(*words));
}

static void search_process(struct search *search, struct task_list *list)
{
	int err;

	search->scan = (struct heap_scan){ .library = "_greenlet.", .visit = search_run };
	search->words = xmalloc(HEAP_RUN_MAX);
	err = heap_scan(search->instance->process.pid, &search->scan);
	free(search->words);
	if (err == -EFBIG)
		task_list_remark(list,
				 "some greenlets may be missing: its heap is too large to search");
	else if (err)
		task_list_remark(list, "its greenlets are left out: cannot search its memory: %s",
				 strerror(-err));
}

static uint64_t parked_frame(const struct cpython_heap *heap, uint64_t frame)
{
	if (!cpython_type_is(heap, frame, "frame"))
		return 0;

	/* From 3.11 a frame object has f_back, and then a pointer to the frame proper. */
	if (heap->instance->interpreter->layout.cpython.frame_owner)
		return cpython_word(heap, frame + heap->layout.object_body + 8);
	return frame;
}

static bool read_parked(struct search *search, uint64_t implementation, struct reading *reading)
{
	const struct cpython_heap *heap = search->heap;
	uint64_t frame = cpython_word(heap, implementation + search->layout.top_frame);

	reading->id = object_of(search, implementation);
	reading->coroutine = frame;
	frame = parked_frame(heap, frame);
	return reading->id && frame && reader_read_frames(search->reader, frame, reading);
}

/* The one that gevent or the program gave it, or else its class's. */
static char *name_of(const struct search *search, uint64_t implementation, uint64_t self)
{
	const struct cpython_heap *heap = search->heap;
	uint64_t dict = cpython_word(heap, self + heap->layout.object_body + 8);
	char *name = cpython_text(heap, cpython_lookup(heap, dict, "name"), NAME_CHARACTERS);
	struct cpython_type type;

	if (name)
		return name;
	if (cpython_word(heap, implementation + search->layout.stack_stop) == UINT64_MAX)
		return xstrdup("main");
	if (!cpython_kind(heap, self, &type))
		return xstrdup("?");
	return text_printable(strrchr(type.name, '.') ? strrchr(type.name, '.') + 1 : type.name);
}

static void add_parked(struct search *search, uint64_t implementation, struct task_list *list)
{
	struct reading reading = { .state = TASK_WAITING };

	for (int tries = 0; tries < TRIES_MAX; tries++) {
		struct task task = { .state = TASK_WAITING, .greenlet = true };
		uint64_t digest;

		/* The pages of one greenlet's second reading serve the next one's first. */
		if (!read_parked(search, implementation, &reading)) {
			reader_refresh(search->reader);
			continue;
		}
		digest = reading_digest(&reading);
		task.id = reading.id;
		task.name = name_of(search, implementation, reading.id);
		task.stack = reader_stack(search->reader, &reading, list);

		reader_refresh(search->reader);
		if (read_parked(search, implementation, &reading) &&
		    digest == reading_digest(&reading)) {
			vec_push(&list->tasks, task);
			break;
		}
		task_release(&task);
	}
	reading_release(&reading);
}

bool greenlets_add(struct task_reader *reader, const struct instance *instance,
		   uint64_t interpreter, struct task_list *list)
{
	struct search search = { .reader = reader, instance, .heap = reader_heap(reader) };
	uint64_t module = cpython_module(search.heap, interpreter, "greenlet");
	char *version;

	if (!module)
		return false;
	version = cpython_text(search.heap, cpython_attribute(search.heap, module, "__version__"),
			       32);
	if (!layout_of(version ?: "", cpython_build(instance->interpreter)->release.minor,
		       &search.layout))
		task_list_remark(list,
				 "its greenlets are left out: it has greenlet %s, and pybpf knows "
				 "2.0 to 3.5 (from 3.0.3 on Python 3.12)",
				 version ?: "of no version");
	else
		search_process(&search, list);
	vec_for_each(&search.found, implementation)
		add_parked(&search, *implementation, list);
	vec_release(&search.found);
	free(version);
	return true;
}

static uint64_t implementation_of(const struct cpython_heap *heap, uint64_t greenlet)
{
	return cpython_word(heap, greenlet + heap->layout.object_body + 16);
}

/* A greenlet::ThreadState starts with the thread's main greenlet, and then its current one. */
static bool is_thread_state(const struct search *search, uint64_t state)
{
	const struct cpython_heap *heap = search->heap;
	uint64_t main = cpython_word(heap, state), current = cpython_word(heap, state + 8);

	return cpython_type_is(heap, main, "greenlet.greenlet") && current &&
	       cpython_word(heap, implementation_of(heap, main) + search->layout.stack_stop) ==
		       UINT64_MAX &&
	       object_of(search, implementation_of(heap, current)) == current;
}

/*
 * The pointer to it is a thread-local variable. On x86-64 a thread's second word leads to a vector
 * with the thread-local block of each library, in glibc and in musl.
 */
bool greenlets_locate(const struct cpython_heap *heap, uint64_t module, uint64_t thread_id,
		      struct request_greenlets *place)
{
	char *version = cpython_text(heap, cpython_attribute(heap, module, "__version__"), 32);
	uint64_t vector = cpython_word(heap, thread_id + 8);
	struct search search = { .heap = heap };
	bool known =
		layout_of(version ?: "", cpython_build(heap->instance->interpreter)->release.minor,
			  &search.layout);

	free(version);
	for (uint64_t at = 0; known && vector && at < 2ULL * TLS_MODULES_MAX; at++) {
		uint64_t block = cpython_word(heap, vector + 8 * at);

		for (uint64_t word = 0; block && word < TLS_WORDS_MAX; word++) {
			uint64_t state = cpython_word(heap, block + 8 * word);

			if (!state || !is_thread_state(&search, state))
				continue;
			*place = (struct request_greenlets){ thread_id, state,
							     .top_frame = search.layout.top_frame };
			return true;
		}
	}
	return false;
}

uint64_t greenlet_parked_frame(const struct cpython_heap *heap,
			       const struct request_greenlets *place, uint64_t greenlet)
{
	return parked_frame(
		heap, cpython_word(heap, implementation_of(heap, greenlet) + place->top_frame));
}
