/* The walk of a heap, in every release's layout: who gets the bytes, and what damage does. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/quantity.h"
#include "fake_heap.h"
#include "heap/allocators.h"
#include "heap/holders.h"

#define BLOB_BYTES 1000
#define LIBRARY "/usr/lib/python3/cache.py"

struct fixture {
	struct fake_heap *heap;
	uint64_t blob, globals;
	struct heap_report report;
};

static struct fixture fixture_new(struct cpython_release release, size_t size)
{
	struct fixture fixture = { .heap = fake_heap_new(release, size) };

	fixture.blob =
		fake_type(fixture.heap, "bytes", BLOB_BYTES - fixture.heap->objects.object_body, 0);
	fixture.globals = fake_module(fixture.heap, "shop", "/srv/shop.py");
	return fixture;
}

static void fixture_free(struct fixture *fixture)
{
	heap_report_release(&fixture->report);
	fake_heap_free(fixture->heap);
}

static void for_each_release(void (*check)(struct fixture *fixture))
{
	for (size_t i = 0; i < FAKE_RELEASES; i++) {
		struct fixture fixture = fixture_new(fake_releases[i], 1 << 20);

		check(&fixture);
		fixture_free(&fixture);
	}
}

#define ON_EACH_RELEASE(name)                                                                      \
	static void name##_on(struct fixture *fixture);                                            \
	static void name(void **state)                                                             \
	{                                                                                          \
		for_each_release(name##_on);                                                       \
	}                                                                                          \
	static void name##_on(struct fixture *fixture)

static void add_blobs(struct fixture *fixture, uint64_t list, size_t count)
{
	while (count--)
		fake_append(fixture->heap, list,
			    fake_object(fixture->heap, fixture->blob, BLOB_BYTES));
}

static uint64_t blobs(struct fixture *fixture, size_t count)
{
	uint64_t list = fake_list(fixture->heap, 200);

	add_blobs(fixture, list, count);
	return list;
}

static struct walk_totals walk(struct fixture *fixture)
{
	return fake_heap_walk(fixture->heap, NULL, &fixture->report);
}

static const struct holder *top(const struct fixture *fixture)
{
	assert_true(fixture->report.holders.count);
	return fixture->report.holders.items;
}

static uint64_t count_of(const struct fixture *fixture, const char *name)
{
	vec_for_each(&fixture->report.types, type)
		if (!strcmp(type->name, name))
			return type->count;
	return 0;
}

ON_EACH_RELEASE(a_list_holds_its_items_and_its_array)
{
	fake_insert(fixture->heap, fixture->globals, "ROWS", blobs(fixture, 50));
	assert_int_equal(walk(fixture).skipped, 0);
	assert_int_equal(fixture->report.holders.count, 1);
	assert_string_equal(top(fixture)->path, "shop.ROWS");
	assert_string_equal(top(fixture)->item_type, "bytes");
	assert_int_equal(top(fixture)->objects, 51);
	assert_int_equal(top(fixture)->bytes,
			 50 * BLOB_BYTES + 200 * 8 + fixture->heap->objects.object_body + 24);
	assert_string_equal(fixture->report.types.items[0].name, "bytes");
	assert_int_equal(fixture->report.types.items[0].count, 50);
}

#define DEQUE_BLOCK_WORDS 66

struct store {
	uint64_t address, word;
};

/* Stores that the target makes in the middle of a walk, just before one address is first read. */
static struct {
	unsigned int (*read_block)(struct space *space, uint64_t address, void *to);
	uint64_t trigger;
	VEC(struct store) stores;
} race;

static unsigned int read_racing(struct space *space, uint64_t address, void *to)
{
	if (race.trigger - address < BLOCK_BYTES) {
		vec_for_each(&race.stores, store)
			fake_heap_put((struct fake_heap *)space, store->address, store->word);
		vec_release(&race.stores);
	}
	return race.read_block(space, address, to);
}

static void store_later(uint64_t address, uint64_t word)
{
	vec_push(&race.stores, (struct store){ address, word });
}

/* Free memory in a block that a walk reads before any object that is made from now on. */
static uint64_t early_memory(struct fixture *fixture, size_t words)
{
	uint64_t address = fake_heap_allocate(fixture->heap, 8 * words);

	assert_true(address + 8 * words <= FAKE_HEAP_BASE + BLOCK_BYTES);
	fake_heap_allocate(fixture->heap, 2ULL * BLOCK_BYTES);
	return address;
}

static void assert_whole_in_a_race(struct fixture *fixture, uint64_t collection, uint64_t items)
{
	race.read_block = fixture->heap->space.read_block;
	race.trigger = collection;
	fixture->heap->space.read_block = read_racing;
	fake_heap_allocate(fixture->heap, BLOCK_BYTES);
	fake_insert(fixture->heap, fixture->globals, "ROWS", collection);
	assert_int_equal(walk(fixture).skipped, 0);
	assert_int_equal(count_of(fixture, "bytes"), items);
}

ON_EACH_RELEASE(a_list_that_moves_its_items_during_a_walk_keeps_them)
{
	struct fake_heap *heap = fixture->heap;
	uint64_t moved = early_memory(fixture, 200), list = blobs(fixture, 50);
	uint64_t array = fake_heap_get(heap, list + heap->objects.list_items);

	for (uint64_t at = 0; at < 50; at++)
		store_later(moved + 8 * at, fake_heap_get(heap, array + 8 * at));
	store_later(list + heap->objects.list_items, moved);
	assert_whole_in_a_race(fixture, list, 50);
}

ON_EACH_RELEASE(a_deque_that_gets_a_new_first_block_during_a_walk_keeps_its_items)
{
	struct fake_heap *heap = fixture->heap;
	uint64_t type = fake_type(heap, "collections.deque", 48, 0);
	uint64_t new_block = early_memory(fixture, DEQUE_BLOCK_WORDS);
	uint64_t deque = fake_object(heap, type, 48), body = deque + heap->objects.object_body;
	uint64_t old_block = fake_heap_allocate(heap, 8ULL * DEQUE_BLOCK_WORDS);

	for (uint64_t at = 1; at <= 50; at++)
		fake_heap_put(heap, old_block + 8 * at,
			      fake_object(heap, fixture->blob, BLOB_BYTES));

	/* appendleft(): the item, the link to the right, the length, the block and the index. */
	store_later(new_block + 8ULL * 64, fake_object(heap, fixture->blob, BLOB_BYTES));
	store_later(new_block + 8ULL * 65, old_block);
	store_later(body, 51);
	store_later(body + 8, new_block);
	store_later(body + 24, 63);
	assert_whole_in_a_race(fixture, deque, 51);
}

static bool has_as_many(void *context, const struct container *collection, uint64_t length)
{
	return collection->length >= length;
}

/* A running call's list that was 1,000 items long, and whose bytes were more at each walk. */
static bool is_growing_at(uint64_t length)
{
	struct heap_report report = { 0 };
	struct tree tree;
	struct node *rows;
	bool growing;

	tree_init(&tree, 1 << 20);
	rows = tree_child(&tree, tree.nodes.items[0], tree_step(&tree, 1, STEP_RUNNING, "rows"));
	rows->type = tree_type(&tree, "builtins", "list");
	rows->heads = 1;
	rows->length_before = 1000;
	rows->longest = (struct container){ FAKE_HEAP_BASE, FAKE_HEAP_BASE + 16, length };
	for (int walk = 0; walk < WALKS; walk++)
		rows->bytes[walk] = (walk + 1) << 20;
	holders_report(&tree, WALKS, &(struct growth_check){ .holds = has_as_many }, &report);
	growing = report.holders.items[0].growing;
	heap_report_release(&report);
	tree_release(&tree);
	return growing;
}

static void a_list_in_hand_that_has_become_shorter_is_not_growing(void **state)
{
	assert_true(is_growing_at(2000));
	assert_true(is_growing_at(1000));
	assert_false(is_growing_at(500));
}

static bool is_drained(void *context, const struct container *collection, uint64_t length)
{
	return false;
}

/* A library's object, whose private set of 2 items gains these, and the bytes, between walks. */
static bool owner_is_growing(uint64_t items, uint64_t bytes, struct growth_check check)
{
	struct heap_report report = { 0 };
	struct node *owner, *set;
	struct tree tree;
	bool growing;

	tree_init(&tree, 1 << 20);
	owner = tree_child(&tree, tree.nodes.items[0], tree_step(&tree, 1, 0, "server"));
	set = tree_child(&tree, owner, tree_step(&tree, 1, 0, "._pool"));
	owner->type = tree_type(&tree, "web", "Server");
	owner->type->in_library = true;
	set->type = tree_type(&tree, "builtins", "set");
	owner->heads = owner->objects = set->heads = set->objects = 1;
	set->length_before = 2;
	set->longest = (struct container){ FAKE_HEAP_BASE, FAKE_HEAP_BASE + 16, 2 + items };
	for (int walk = 0; walk < WALKS; walk++)
		set->bytes[walk] = (walk + 1) * bytes;
	holders_report(&tree, WALKS, &check, &report);
	assert_string_equal(report.holders.items[0].path, "server");
	growing = report.holders.items[0].growing;
	heap_report_release(&report);
	tree_release(&tree);
	return growing;
}

static void requests_in_flight_do_not_make_their_server_growing(void **state)
{
	struct growth_check kept = { .holds = has_as_many }, drained = { .holds = is_drained };

	assert_false(owner_is_growing(2, 10000, drained));
	assert_false(owner_is_growing(0, 10000, kept));
	assert_true(owner_is_growing(2, 10000, kept));
	assert_true(owner_is_growing(0, 100000, kept));
}

ON_EACH_RELEASE(the_application_names_what_a_library_holds_too)
{
	uint64_t list = blobs(fixture, 50), outer = fake_list(fixture->heap, 1);

	fake_set_references(fixture->heap, list, 2);
	fake_insert(fixture->heap, fake_module(fixture->heap, "cache", LIBRARY), "all", list);
	fake_append(fixture->heap, outer, list);
	fake_insert(fixture->heap, fake_module(fixture->heap, "views", "/srv/views.py"), "seen",
		    outer);
	walk(fixture);
	assert_int_equal(fixture->report.holders.count, 1);
	assert_string_equal(top(fixture)->path, "views.seen[*]");
}

ON_EACH_RELEASE(no_key_is_shown)
{
	uint64_t dict = fake_dict(fixture->heap);

	fake_insert(fixture->heap, dict, "password", blobs(fixture, 60));
	fake_insert(fixture->heap, fixture->globals, "BY_USER", dict);
	fake_insert(fixture->heap, fixture->globals, "Bearer 123", blobs(fixture, 50));
	walk(fixture);
	assert_string_equal(top(fixture)[0].path, "shop.BY_USER[*]");
	assert_string_equal(top(fixture)[1].path, "shop.__dict__[*]");
}

ON_EACH_RELEASE(code_does_not_hold_the_frame_that_it_keeps_for_reuse)
{
	struct fake_heap *heap = fixture->heap;
	uint64_t code = fake_object(heap, fake_type(heap, "code", 256, 0), 256);
	uint64_t frame = fake_object(heap, fake_type(heap, "frame", 512, 0), 512);

	fake_heap_put(heap, code + 256, frame);
	fake_insert(heap, fixture->globals, "CODE", code);
	walk(fixture);
	assert_int_equal(count_of(fixture, "code"), 1);
	assert_int_equal(count_of(fixture, "frame"), 0);
}

ON_EACH_RELEASE(a_weak_reference_holds_nothing_but_an_unknown_type_may)
{
	static const char *const names[] = { "weakref", "ext.Box" };
	struct fake_heap *heap = fixture->heap;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint64_t object = fake_object(heap, fake_type(heap, names[i], 48, 0), 48);

		fake_heap_put(heap, object + heap->objects.object_body, blobs(fixture, 50));
		fake_insert(heap, fixture->globals, i ? "box" : "weak", object);
	}
	walk(fixture);
	assert_int_equal(fixture->report.holders.count, 1);
	assert_string_equal(top(fixture)->path, "shop.box");
}

ON_EACH_RELEASE(dead_absent_and_oversized_objects_are_skipped_and_counted)
{
	struct fake_heap *heap = fixture->heap;
	uint64_t list = blobs(fixture, 50), dead = fake_str(heap, "dead"), huge = blobs(fixture, 1);

	fake_set_references(heap, dead, 0);
	fake_append(heap, list, dead);
	fake_heap_put(heap, huge + heap->objects.object_body, 1ULL << 38);
	fake_heap_put(heap, huge + heap->layout.list_allocated, 1ULL << 38);
	fake_append(heap, list, huge);
	fake_insert(heap, fixture->globals, "ROWS", list);
	fake_heap_allocate(heap, -heap->used % BLOCK_PART_BYTES);
	heap->absent = fake_object(heap, fixture->blob, BLOB_BYTES);
	fake_append(heap, list, heap->absent);
	assert_int_equal(walk(fixture).skipped, 3);
	assert_in_range(top(fixture)->bytes, 50 * BLOB_BYTES, 52 * BLOB_BYTES);
}

ON_EACH_RELEASE(only_growth_in_both_halves_is_called_growing)
{
	uint64_t leak = blobs(fixture, 0), step = blobs(fixture, 0);

	fake_insert(fixture->heap, fixture->globals, "LARGE", blobs(fixture, 150));
	fake_insert(fixture->heap, fixture->globals, "STEP", step);
	fake_insert(fixture->heap, fixture->globals, "LEAK", leak);
	walk(fixture);
	add_blobs(fixture, leak, 30);
	add_blobs(fixture, step, 40);
	walk(fixture);
	add_blobs(fixture, leak, 30);
	walk(fixture);
	assert_string_equal(top(fixture)[0].path, "shop.LEAK");
	assert_int_equal(top(fixture)[0].grew_bytes, 60 * BLOB_BYTES);
	assert_int_equal(top(fixture)[0].length_address, leak + fixture->heap->objects.object_body);
	assert_true(top(fixture)[0].growing);
	assert_int_equal(top(fixture)[1].grew_bytes, 40 * BLOB_BYTES);
	assert_false(top(fixture)[1].growing);
	assert_int_equal(top(fixture)[2].grew_bytes, 0);
	assert_int_equal(fixture->report.reached_grew_bytes, 100 * BLOB_BYTES);
}

static void add_up(void *context, const struct stack *path, uint64_t bytes)
{
	if (path->depth == 3) {
		assert_string_equal(path->frames[0]->name, "ROWS[*]");
		assert_string_equal(path->frames[2]->name, "shop");
	}
	*(uint64_t *)context += bytes;
}

ON_EACH_RELEASE(the_stacks_add_up_to_what_was_reached)
{
	uint64_t total = 0, reached;

	fake_insert(fixture->heap, fixture->globals, "ROWS", blobs(fixture, 50));
	reached = walk(fixture).bytes;
	holders_stacks(&fixture->heap->tree, false, add_up, &total);
	assert_int_equal(total, reached);
}

static void a_ring_a_million_long_is_one_holder(void **state)
{
	struct fixture fixture = fixture_new(fake_releases[5], 40 << 20);
	struct fake_heap *heap = fixture.heap;
	uint64_t first = fake_object(heap, heap->tuple, 16), last = first;

	for (int at = 1; at <= 1000000; at++) {
		uint64_t next = at < 1000000 ? fake_object(heap, heap->tuple, 16) : first;

		fake_heap_put(heap, last + heap->objects.object_body, 1);
		fake_heap_put(heap, last + heap->objects.tuple_items, next);
		last = next;
	}
	fake_insert(heap, fixture.globals, "ring", first);
	walk(&fixture);
	assert_string_equal(top(&fixture)->path, "shop.ring");
	assert_int_equal(top(&fixture)->objects, 1000000);
	assert_in_range(heap->tree.nodes.count, 1, 50);
	fixture_free(&fixture);
}

static void a_walk_stops_at_its_limits_and_says_so(void **state)
{
	struct fixture fixture = fixture_new(fake_releases[5], 16 << 20);
	uint64_t list = fake_list(fixture.heap, 100000);
	struct walk_totals totals;

	for (int at = 0; at < 100000; at++) {
		uint64_t item = fake_list(fixture.heap, 0);

		fake_set_references(fixture.heap, item, 2);
		fake_append(fixture.heap, list, item);
	}
	fake_insert(fixture.heap, fixture.globals, "ROWS", list);
	totals = fake_heap_walk(fixture.heap, &(struct walk_limits){ 1 << 20, 1 << 26 },
				&fixture.report);
	assert_true(totals.out_of_memory && !totals.out_of_steps);
	totals = fake_heap_walk(fixture.heap, &(struct walk_limits){ 1 << 26, 50000 },
				&fixture.report);
	assert_true(totals.out_of_steps && !totals.out_of_memory);
	totals = fake_heap_walk(fixture.heap, &(struct walk_limits){ 1 << 26, 1 << 26 },
				&fixture.report);
	assert_true(totals.objects > 100000 && !totals.out_of_steps && !totals.out_of_memory);
	fixture_free(&fixture);
}

static void the_free_chunks_of_malloc_are_counted(void **state)
{
	static const uint64_t sizes[] = { 64 | 1, 4096 | 1, 48, 96 | 1, 32, 8192 | 1 };
	struct fake_heap *heap = fake_heap_new(fake_releases[0], 1 << 20);
	uint64_t start = FAKE_HEAP_BASE + heap->used;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		fake_heap_put(heap, fake_heap_allocate(heap, sizes[i] & ~1) + 8, sizes[i]);
	assert_int_equal(
		glibc_free_in_main_heap(
			&heap->space, (struct address_range){ start, FAKE_HEAP_BASE + heap->used }),
		4096 + 96 + 8192);
	fake_heap_free(heap);
}

static void reading_a_process_faults_no_page_in(void **state)
{
	size_t size = 1 << 20, page = sysconf(_SC_PAGESIZE);
	char *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct space *space = space_open(getpid());
	struct cache *cache = cache_new(space, size);
	uint64_t start = (uintptr_t)area, sum = 0;

	madvise(area, size, MADV_NOHUGEPAGE);
	area[2 * page] = 42;
	for (size_t at = 0; at < size; at += page)
		sum += cache_word(cache, start + at);
	assert_int_equal(sum, 42);
	assert_int_equal(space->resident_bytes(space, start, size), page);
	assert_true(space->is_mapped(space, start, size));
	assert_false(space->is_mapped(space, start, 1ULL << 47));
	cache_free(cache);
	space_close(space);
	munmap(area, size);
}

static void quantities_have_three_digits(void **state)
{
	assert_string_equal(bytes_text(999), "999 B");
	assert_string_equal(bytes_text(999600), "1.00 MB");
	assert_string_equal(bytes_change_text(-38000000), "-38.0 MB");
	assert_string_equal(bytes_change_text(0), "0");
	assert_string_equal(count_text(9999), "9999");
	assert_string_equal(count_text(8100000), "8.10 M");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_list_holds_its_items_and_its_array),
		cmocka_unit_test(a_list_that_moves_its_items_during_a_walk_keeps_them),
		cmocka_unit_test(a_deque_that_gets_a_new_first_block_during_a_walk_keeps_its_items),
		cmocka_unit_test(a_list_in_hand_that_has_become_shorter_is_not_growing),
		cmocka_unit_test(requests_in_flight_do_not_make_their_server_growing),
		cmocka_unit_test(the_application_names_what_a_library_holds_too),
		cmocka_unit_test(no_key_is_shown),
		cmocka_unit_test(code_does_not_hold_the_frame_that_it_keeps_for_reuse),
		cmocka_unit_test(a_weak_reference_holds_nothing_but_an_unknown_type_may),
		cmocka_unit_test(dead_absent_and_oversized_objects_are_skipped_and_counted),
		cmocka_unit_test(only_growth_in_both_halves_is_called_growing),
		cmocka_unit_test(the_stacks_add_up_to_what_was_reached),
		cmocka_unit_test(a_ring_a_million_long_is_one_holder),
		cmocka_unit_test(a_walk_stops_at_its_limits_and_says_so),
		cmocka_unit_test(the_free_chunks_of_malloc_are_counted),
		cmocka_unit_test(reading_a_process_faults_no_page_in),
		cmocka_unit_test(quantities_have_three_digits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
