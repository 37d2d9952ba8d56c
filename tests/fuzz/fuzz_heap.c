/* The walk of a heap that has an object of each kind, after the input has overwritten their words.
 */
#include <string.h>

#include "heap/allocators.h"
#include "tests/fuzz/harness.h"
#include "tests/unit/fake_heap.h"

#define HEAP_BYTES (256 << 10)
#define OBJECT_BYTES 512
#define HEADER_WORDS 4 /* An edit may start so far before an object. */
#define OBJECTS_MAX 128

static const char *const type_names[] = {
	"int",
	"bytes",
	"bytearray",
	"array.array",
	"numpy.ndarray",
	"set",
	"collections.OrderedDict",
	"collections.deque",
	"functools._lru_cache_wrapper",
	"functools._lru_list_elem",
	"_thread._local",
	"weakref",
	"cell",
	"function",
	"code",
	"coroutine",
	"frame",
	"traceback",
	"greenlet.greenlet",
	"BaseException",
	"Instance",
	"\033[2J\xff.\n",
};

struct specimen {
	struct fake_heap *heap;
	uint64_t objects[OBJECTS_MAX];
	size_t count;
};

static uint64_t add(struct specimen *specimen, uint64_t object)
{
	return specimen->objects[specimen->count++] = object;
}

static void populate(struct specimen *specimen)
{
	struct fake_heap *heap = specimen->heap;
	uint64_t globals = add(specimen, fake_module(heap, "__main__", "/a.py"));
	uint64_t all = fake_list(heap, OBJECTS_MAX), dict = add(specimen, fake_dict(heap));
	const struct cpython_layout *layout = heap->python->layout;
	struct fake_thread thread = fake_thread(heap->python);

	fake_insert(heap, globals, "all", all);
	fake_insert(heap, dict, "name", add(specimen, fake_str(heap, "\033\xff")));
	add(specimen, fake_heap_get(heap, dict + heap->objects.dict_keys));
	add(specimen, fake_list(heap, 8));
	for (int i = 0; i < 4; i++)
		add(specimen, fake_object(heap, heap->tuple, OBJECT_BYTES));
	for (size_t i = 0; i < ARRAY_SIZE(type_names); i++)
		add(specimen,
		    fake_object(heap, add(specimen, fake_type(heap, type_names[i], 96, 0)),
				OBJECT_BYTES));
	for (size_t at = 0; at < specimen->count; at++)
		fake_append(heap, all, specimen->objects[at]);
	if (layout->thread_frame)
		fake_put(heap->python, thread.state + layout->thread_frame,
			 add(specimen, fake_heap_allocate(heap, OBJECT_BYTES)), 8);
}

static uint64_t value_of(const struct specimen *specimen, uint8_t kind, uint8_t number)
{
	switch (kind % 4) {
	case 0:
		return specimen->objects[number % specimen->count] + kind / 64 * 8;
	case 1:
		return (uint64_t)number << kind / 4;
	case 2:
		return number;
	default:
		return -(uint64_t)number;
	}
}

static void add_up(void *context, const struct stack *path, uint64_t bytes)
{
	expect_printable_stack(path);
	*(uint64_t *)context += bytes;
}

static void check_walk(struct fake_heap *heap)
{
	struct walk_limits limits = { 1 << 20, 1 << 18 };
	struct heap_report report = { 0 };
	uint64_t reached = fake_heap_walk(heap, &limits, &report).bytes, held = 0, stacked = 0;

	vec_for_each(&report.holders, holder) {
		expect_printable(holder->path);
		expect_printable(holder->type);
		held += holder->bytes;
	}
	vec_for_each(&report.types, type)
		expect_printable(type->module);
	holders_stacks(&heap->tree, false, add_up, &stacked);
	expect(held <= reached && stacked <= reached);
	heap_report_release(&report);
}

/* After the release, each four bytes are an edit: an object, one of its words, and a value. */
static void walk_damaged(struct cursor input)
{
	struct specimen specimen = { 0 };

	if (!fuzz_size(input))
		return;
	specimen.heap = fake_heap_new(fake_releases[*input.at++ % FAKE_RELEASES], HEAP_BYTES);
	populate(&specimen);
	for (; fuzz_size(input) >= 4; input.at += 4)
		fake_heap_put(specimen.heap,
			      specimen.objects[input.at[0] % specimen.count] +
				      8 * (input.at[1] % 128 - HEADER_WORDS),
			      value_of(&specimen, input.at[2], input.at[3]));
	check_walk(specimen.heap);
	fake_heap_free(specimen.heap);
}

static void measure_allocators(struct cursor input)
{
	struct fake_heap *pymalloc = fake_heap_new(fake_releases[5], HEAP_BYTES);
	struct fake_heap *mimalloc = fake_heap_new(fake_releases[6], HEAP_BYTES);
	struct address_range range = { FAKE_HEAP_BASE, FAKE_HEAP_BASE + HEAP_BYTES };
	struct space *space = &pymalloc->space;
	struct allocator_usage usage = { 0 };

	memcpy(pymalloc->bytes, input.at, MIN(fuzz_size(input), HEAP_BYTES));
	pymalloc_measure(space, &pymalloc->layout, range, &usage);
	expect(usage.used + usage.free <= HEAP_BYTES);
	usage = (struct allocator_usage){ 0 };
	mimalloc_measure(space, &mimalloc->layout, range, &usage);
	expect(usage.used + usage.free <= HEAP_BYTES);
	expect(glibc_free_in_main_heap(space, range) <= HEAP_BYTES);
	expect(glibc_free_in_thread_heaps(space, range) <= HEAP_BYTES);
	fake_heap_free(mimalloc);
	fake_heap_free(pymalloc);
}

static const struct parser parsers[] = {
	{ 'w', walk_damaged },
	{ 'a', measure_allocators },
};

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	fuzz_silence();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_one_of(parsers, data, size);
}
