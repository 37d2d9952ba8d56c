/* The paths from a frame to a request's name and span, on each release's layout and on damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "bpf/walk/request.h"
#include "source/requests/mark.h"
#include "tests/unit/fake_heap.h"

#define HEAP_BYTES (256 << 10)
#define CONTEXT_VARIABLES 24
#define INSTANCE_BYTES 64

/* Each step may search a dict once, with three reads for a key. */
#define PATH_READS_MAX (REQUEST_STEPS * (3 * (PATH_ENTRIES_MAX + 1) + 16))

struct scene {
	struct fake_heap *heap;
	const struct cpython_object_layout *layout;
	struct walk *walk;
	struct request_plan plan;
	size_t reads;
};

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	struct scene *scene = context;
	const struct fake_heap *heap = scene->heap;

	scene->reads++;
	if (address - FAKE_HEAP_BASE > heap->size - size)
		return !memory_read(&heap->python->instance.memory, address, to, size);
	memcpy(to, heap->bytes + (address - FAKE_HEAP_BASE), size);
	return true;
}

static void on_emit(void *context, const void *record, size_t size)
{
}

static void on_each_release(void (*test)(struct scene *scene))
{
	for (size_t release = 0; release < FAKE_RELEASES; release++) {
		struct fake_heap *heap = fake_heap_new(fake_releases[release], HEAP_BYTES);
		struct host_walk *host = &heap->python->host;
		struct scene scene = { heap, &heap->objects, &host->walk,
				       .plan = { .id = 1,
						 .context_variables = CONTEXT_VARIABLES } };

#define FIELD(name) scene.plan.name = heap->objects.name;
		REQUEST_OBJECT_FIELDS(FIELD)
#undef FIELD
		host->options = WALK_REQUESTS;
		host->read = on_read;
		host->emit = on_emit;
		host->context = &scene;
		test(&scene);
		fake_heap_free(heap);
	}
}

#define TEST(name)                                                                                 \
	static void name##_on(struct scene *scene);                                                \
	static void name(void **state)                                                             \
	{                                                                                          \
		on_each_release(name##_on);                                                        \
	}                                                                                          \
	static void name##_on(struct scene *scene)

static void put(struct scene *scene, uint64_t address, uint64_t word)
{
	fake_heap_put(scene->heap, address, word);
}

static uint64_t get(struct scene *scene, uint64_t address)
{
	return fake_heap_get(scene->heap, address);
}

static uint64_t anything(struct scene *scene)
{
	return fake_object(scene->heap, scene->heap->module, 16);
}

static struct request_step named(enum request_step_kind kind, const char *name)
{
	struct request_step step = { .kind = kind, .length = strlen(name) };

	memcpy(step.key, name, MIN(strlen(name), sizeof(step.key)));
	return step;
}

static uint64_t follow_path(struct scene *scene, enum request_path path, uint64_t from)
{
	scene->reads = 0;
	request_begin(scene->walk, &scene->plan);
	return path_follow(scene->walk, path, from);
}

static uint64_t follow(struct scene *scene, struct request_step step, uint64_t from)
{
	scene->plan.paths[PATH_TARGET][0] = step;
	return follow_path(scene, PATH_TARGET, from);
}

/*
 * Keys in the form that a dict of strs has, with `values` in them unless that is NULL. Past 255
 * places an index takes two bytes.
 */
static uint64_t keys_new(struct scene *scene, const char *const *names, const uint64_t *values,
			 size_t count)
{
	const struct cpython_object_layout *layout = scene->layout;
	size_t log2_size = count < 16 ? 5 : 10, stride = layout->keys_kind ? 16 : 24;
	size_t indices = (log2_size < 8 ? 1 : 2) << log2_size;
	uint64_t keys =
		fake_heap_allocate(scene->heap, layout->keys_indices + indices + count * stride);
	uint64_t end = keys + layout->keys_indices + indices;

	if (layout->keys_size) {
		put(scene, keys + layout->keys_size, 1 << log2_size);
	} else {
		put(scene, keys + layout->keys_log2_size, log2_size);
		put(scene, keys + layout->keys_kind, 1);
	}
	put(scene, keys + layout->keys_count, count);
	for (size_t at = 0; at < count; at++) {
		end += stride;
		put(scene, end - 16, names[at] ? fake_str(scene->heap, names[at]) : 0);
		put(scene, end - 8, values ? values[at] : 0);
	}
	return keys;
}

static uint64_t dict_new(struct scene *scene, const char *const *names, const uint64_t *values,
			 size_t count)
{
	uint64_t dict = fake_object(scene->heap, scene->heap->dict, 32);

	put(scene, dict + scene->layout->dict_keys, keys_new(scene, names, values, count));
	return dict;
}

/* A dict of `count` headers, in which the one at `place` is PATH_INFO. */
static uint64_t environ_new(struct scene *scene, size_t count, size_t place, uint64_t path)
{
	const char **names = xcalloc(count, sizeof(*names));
	uint64_t *values = xcalloc(count, sizeof(*values)), dict, other = anything(scene);

	for (size_t at = 0; at < count; at++) {
		names[at] = at == place ? "PATH_INFO" : "HTTP_HOST";
		values[at] = at == place ? path : other;
	}
	dict = dict_new(scene, names, values, count);
	free(names);
	free(values);
	return dict;
}

/* Its one attribute lies where this release keeps it until someone asks for its __dict__. */
static uint64_t instance_new(struct scene *scene, const char *name, uint64_t value)
{
	const struct cpython_object_layout *layout = scene->layout;
	uint64_t type = fake_type(scene->heap, "Thing", INSTANCE_BYTES, 0);
	uint64_t keys = keys_new(scene, (const char *[]){ "first", name }, NULL, 2);
	uint64_t object = fake_heap_allocate(scene->heap, 512) + 64;
	uint64_t values = object + layout->object_body + INSTANCE_BYTES;

	put(scene, object + layout->object_type, type);
	put(scene, type + layout->type_shared_keys, keys);
	put(scene, type + layout->type_flags,
	    layout->flag_managed_dict | layout->flag_inline_values);
	if (!layout->flag_managed_dict) {
		uint64_t dict = fake_object(scene->heap, scene->heap->dict, 32);

		put(scene, dict + layout->dict_keys, keys);
		put(scene, dict + layout->dict_values, values);
		put(scene, type + layout->type_dict_offset, layout->object_body);
		put(scene, object + layout->object_body, dict);
	} else if (layout->flag_inline_values) {
		put(scene, values + layout->values_valid, 1);
	} else if (layout->managed_values_before) {
		put(scene, object - layout->managed_values_before, values);
	} else {
		put(scene, object - layout->managed_dict_before, values - 1);
	}
	put(scene, values + layout->values_items, anything(scene));
	put(scene, values + layout->values_items + 8, value);
	return object;
}

/* A node of the trie with one pair, at `place`, after another at place 0. */
static uint64_t bitmap_node(struct scene *scene, unsigned int place, uint64_t key, uint64_t value)
{
	uint64_t node =
		fake_object(scene->heap, fake_type(scene->heap, "hamt_bitmap_node", 0, 8), 48);
	uint64_t body = node + scene->layout->object_body;

	put(scene, body + 8, 1U << place | 1);
	put(scene, body + 16, anything(scene));
	put(scene, body + 24, anything(scene));
	put(scene, body + 32, key);
	put(scene, body + 40, value);
	return node;
}

static uint64_t array_node(struct scene *scene, unsigned int place, uint64_t child)
{
	uint64_t node = fake_object(scene->heap, fake_type(scene->heap, "hamt_array_node", 0, 0),
				    8 << HAMT_BITS);

	put(scene, node + scene->layout->object_body + 8ULL * place, child);
	return node;
}

static uint64_t context_new(struct scene *scene, uint64_t root)
{
	uint64_t context = fake_object(scene->heap, scene->heap->module, 64),
		 trie = anything(scene);

	put(scene, trie + scene->layout->object_body, root);
	put(scene, context + CONTEXT_VARIABLES, trie);
	return context;
}

static struct request_step variable_step(uint64_t variable, uint64_t hash)
{
	return (struct request_step){ FOLLOW_VARIABLE, .key = { variable, hash } };
}

static uint64_t int_new(struct scene *scene, unsigned __int128 value)
{
	uint64_t number = fake_object(scene->heap, scene->heap->module, 64), count = 0;
	uint64_t body = number + scene->layout->object_body;

	for (; value; value >>= 30)
		put(scene, body + 8 + 4 * count++, (uint64_t)value % (1 << 30));
	put(scene, body, scene->layout->int_is_tagged ? count << 3 | !count : count);
	return number;
}

/* A Context as OpenTelemetry's SDK fills it, and the plan's path through it. */
static uint64_t sdk_context(struct scene *scene, unsigned __int128 trace, uint64_t span)
{
	const char *key = "current-span-0123";
	uint64_t ids = fake_object(scene->heap, scene->heap->tuple, 64), variable = anything(scene);
	uint64_t current = instance_new(scene, "_context", ids);
	struct request_step *steps = scene->plan.paths[PATH_SPAN];

	put(scene, ids + scene->layout->tuple_items, int_new(scene, trace));
	put(scene, ids + scene->layout->tuple_items + 8, int_new(scene, span));
	steps[0] = variable_step(variable, 7);
	steps[1] = named(FOLLOW_KEY, key);
	steps[2] = named(FOLLOW_ATTRIBUTE, "_context");
	return context_new(scene,
			   bitmap_node(scene, 7, variable, dict_new(scene, &key, &current, 1)));
}

static struct span_ids read_span(struct scene *scene, uint64_t context, uint64_t thread_pointer)
{
	struct request_walk *request = &scene->walk->request;

	request_begin(scene->walk, &scene->plan);
	request->found.context = context;
	request->thread_pointer = thread_pointer;
	request_read_span(scene->walk);
	return mark_span(&request->found);
}

static bool has_span(struct scene *scene, uint64_t context, uint64_t thread_pointer)
{
	struct span_ids ids = read_span(scene, context, thread_pointer);

	return span_is_set(&ids);
}

TEST(test_a_key_is_found_among_others)
{
	const char *names[] = { "PATH", NULL, "PATH_INFO_", "PATH_INFX", "PATH_INFO" };
	uint64_t other = anything(scene), path = anything(scene), general = fake_dict(scene->heap);
	uint64_t dict = dict_new(scene, names, (uint64_t[]){ other, 0, other, other, path }, 5);

	assert_int_equal(follow(scene, named(FOLLOW_KEY, "PATH_INFO"), dict), path);
	assert_int_equal(follow(scene, named(FOLLOW_KEY, "PATH_"), dict), 0);

	fake_insert(scene->heap, general, "type", other);
	fake_insert(scene->heap, general, "path", path);
	assert_int_equal(follow(scene, named(FOLLOW_KEY, "path"), general), path);
	assert_int_equal(follow(scene, named(FOLLOW_KEY, "path"), fake_dict(scene->heap)), 0);

	put(scene, general + scene->layout->object_type, scene->heap->list);
	assert_int_equal(follow(scene, named(FOLLOW_KEY, "path"), general), 0);
}

TEST(test_the_last_place_of_a_key_is_tried_first)
{
	struct request_step step = named(FOLLOW_KEY, "PATH_INFO");
	uint64_t path = anything(scene), dict = environ_new(scene, 300, 200, path);

	assert_int_equal(follow(scene, step, dict), path);
	assert_in_range(scene->reads, 200, PATH_READS_MAX);
	assert_int_equal(follow(scene, step, dict), path);
	assert_in_range(scene->reads, 1, 10);
	assert_int_equal(follow(scene, step, environ_new(scene, 300, 197, path)), path);
	assert_in_range(scene->reads, 1, 30);

	/* The search goes round the end, and the place may lie past the end of the next dict. */
	assert_int_equal(follow(scene, step, environ_new(scene, 300, 100, path)), path);
	assert_int_equal(follow(scene, step, environ_new(scene, 3, 1, path)), path);
}

TEST(test_an_attribute_is_found_before_and_after_there_is_a_dict)
{
	const struct cpython_object_layout *layout = scene->layout;
	const char *name = "request";
	uint64_t early = anything(scene), late = anything(scene);
	uint64_t object = instance_new(scene, name, early), dict = dict_new(scene, &name, &late, 1);

	assert_int_equal(follow(scene, named(FOLLOW_ATTRIBUTE, name), object), early);
	assert_int_equal(follow(scene, named(FOLLOW_ATTRIBUTE, "absent"), object), 0);

	if (layout->flag_inline_values)
		put(scene, object + layout->object_body + INSTANCE_BYTES, 0);
	if (layout->managed_values_before)
		put(scene, object - layout->managed_values_before, 0);
	put(scene,
	    layout->flag_managed_dict ? object - layout->managed_dict_before
				      : object + layout->object_body,
	    dict);
	assert_int_equal(follow(scene, named(FOLLOW_ATTRIBUTE, name), object), late);
}

TEST(test_a_variable_is_found_at_any_level_of_its_trie)
{
	uint64_t variable = anything(scene), value = anything(scene);
	uint64_t hash = 3 | 31 << HAMT_BITS | 9 << 2 * HAMT_BITS;
	uint64_t leaf = bitmap_node(scene, 9, variable, value);
	uint64_t deep = context_new(scene, array_node(scene, 3, bitmap_node(scene, 31, 0, leaf)));
	uint64_t cycle = array_node(scene, 0, 0);

	assert_int_equal(follow(scene, variable_step(variable, 9), context_new(scene, leaf)),
			 value);
	assert_int_equal(follow(scene, variable_step(variable, hash), deep), value);
	assert_int_equal(follow(scene, variable_step(variable, hash << 32), deep), value);
	assert_int_equal(follow(scene, variable_step(anything(scene), hash), deep), 0);
	assert_int_equal(follow(scene, variable_step(variable, hash + 1), deep), 0);
	assert_int_equal(follow(scene, variable_step(variable, 8), context_new(scene, leaf)), 0);

	for (unsigned int place = 0; place < 1 << HAMT_BITS; place++)
		put(scene, cycle + scene->layout->object_body + 8ULL * place, cycle);
	assert_int_equal(follow(scene, variable_step(variable, hash), context_new(scene, cycle)),
			 0);
}

TEST(test_a_sample_has_the_name_of_its_outermost_entry)
{
	struct fake_python *python = scene->heap->python;
	uint64_t entry = fake_code(python, "application", 1), locals = scene->layout->frame_locals;
	const char *names[] = { "REQUEST_METHOD", "PATH_INFO" };
	uint64_t values[] = { fake_str(scene->heap, "GET"), fake_str(scene->heap, "/orders/7") };
	struct fake_thread thread = fake_thread(python);
	uint64_t outer = fake_call(python, &thread, entry, false);
	struct raw_request mark;
	char *path;

	fake_call(python, &thread, entry, false);
	fake_call(python, &thread, fake_code(python, "view", 5), false);
	/* From 3.14 the lowest bit of a variable may be a tag. */
	fake_put(python, outer + locals, dict_new(scene, names, values, 2) | 1, 8);
	scene->plan.entries[0].code = entry;
	for (enum request_path at = PATH_METHOD; at <= PATH_TARGET; at++) {
		scene->plan.paths[at][0] = (struct request_step){ FOLLOW_WORD, .offset = locals };
		scene->plan.paths[at][1] = named(FOLLOW_KEY, names[at]);
	}

	/* The second walk knows the code, and may take several frames in one step. */
	for (int walks = 0; walks < 2; walks++) {
		walk_begin(scene->walk, 0, 0, 0);
		scene->walk->sample.trigger = TRIGGER_CPU;
		scene->walk->thread_pointer = thread.id;
		request_begin(scene->walk, &scene->plan);
		walk_runtime(scene->walk);
		request_walk(scene->walk);
		assert_true(mark_read(&scene->walk->sample, &mark));
		assert_int_equal(mark.frames[0], outer);
		assert_string_equal(mark.method, "GET");
		assert_string_equal(path = mark_target(&mark, true), "/orders/7");
		free(path);
	}
}

TEST(test_a_walk_without_names_finds_the_outermost_entry)
{
	struct fake_python *python = scene->heap->python;
	uint64_t entry = fake_code(python, "application", 1), view = fake_code(python, "view", 5);
	struct fake_thread thread = fake_thread(python);
	uint64_t frames[400];

	for (size_t at = 0; at < ARRAY_SIZE(frames); at++)
		frames[at] = fake_call(python, &thread, at % 90 == 45 ? entry : view, at % 70 == 0);
	scene->plan.entries[0].code = entry;
	scene->walk->request.unnamed = true;
	walk_begin(scene->walk, 0, 0, 0);
	scene->walk->thread_pointer = thread.id;
	request_begin(scene->walk, &scene->plan);
	walk_runtime(scene->walk);
	assert_int_equal(scene->walk->loss, LOSS_NONE);
	assert_int_equal(scene->walk->request.found.frames[0], frames[45]);
	assert_int_equal(scene->walk->request.found.root, frames[0]);
}

TEST(test_an_entry_is_known_in_any_copy_of_its_bytecode)
{
	scene->plan.entries[0].code = FAKE_BASE;
	request_begin(scene->walk, &scene->plan);
	assert_true(request_is_entry(scene->walk, FAKE_BASE | 3ULL << TLBC_SHIFT));
	request_note_thread_frame(scene->walk, FAKE_BASE | 3ULL << TLBC_SHIFT, 0x80);
	assert_int_equal(scene->walk->request.found.frames[0], 0x80);
}

TEST(test_the_span_of_the_sdk_is_copied)
{
	unsigned __int128 trace = (unsigned __int128)0xfedcba9876543210 << 64 | 0x42;
	struct span_ids ids = read_span(scene, sdk_context(scene, trace, 5), 0);

	assert_string_equal(span_trace_text(&ids), "fedcba98765432100000000000000042");
	assert_string_equal(span_text(&ids), "0000000000000005");
	assert_false(has_span(scene, 0, 0));
	assert_false(has_span(scene, sdk_context(scene, trace, 0), 0));
}

TEST(test_a_thread_record_counts_only_where_it_is_valid)
{
	uint64_t record = fake_heap_allocate(scene->heap, 32);
	uint64_t pointer = fake_heap_allocate(scene->heap, 128) + 64;
	uint64_t vector = fake_heap_allocate(scene->heap, 128) + 16;
	struct span_ids ids;

	put(scene, record, 0x01);
	put(scene, record + 16, 0x02);
	put(scene, record + 24, 1);
	put(scene, pointer - 24, record);
	scene->plan.thread_record.offset = -24;
	ids = read_span(scene, 0, pointer);
	assert_string_equal(span_trace_text(&ids), "01000000000000000000000000000000");
	assert_string_equal(span_text(&ids), "0200000000000000");

	scene->plan.thread_record = (struct request_thread_record){ 8, 8, -16, 48, .module = 3 };
	put(scene, pointer + 8, vector);
	put(scene, vector + 48, pointer - 32);
	put(scene, vector - 16, 2);
	assert_false(has_span(scene, 0, pointer));
	put(scene, vector - 16, 3);
	assert_true(has_span(scene, 0, pointer));
	put(scene, record + 24, 0);
	assert_false(has_span(scene, 0, pointer));
}

TEST(test_damage_anywhere_on_a_path_costs_a_bounded_number_of_reads)
{
	size_t start = scene->heap->used, found = 0;
	uint64_t context = sdk_context(scene, 1, 2);
	const uint64_t damage[] = { 0, 1, 0xffff, ~0ULL, context };
	size_t words = (scene->heap->used - start) / 8;

	for (size_t at = 0; at < words * ARRAY_SIZE(damage); at++) {
		uint64_t address = FAKE_HEAP_BASE + start + at % words * 8,
			 word = get(scene, address);

		put(scene, address, damage[at / words]);
		found += !!follow_path(scene, PATH_SPAN, context);
		assert_in_range(scene->reads, 1, PATH_READS_MAX);
		read_span(scene, context, 0);
		put(scene, address, word);
	}
	assert_in_range(found, 1, words * ARRAY_SIZE(damage) - 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_key_is_found_among_others),
		cmocka_unit_test(test_the_last_place_of_a_key_is_tried_first),
		cmocka_unit_test(test_an_attribute_is_found_before_and_after_there_is_a_dict),
		cmocka_unit_test(test_a_variable_is_found_at_any_level_of_its_trie),
		cmocka_unit_test(test_a_sample_has_the_name_of_its_outermost_entry),
		cmocka_unit_test(test_a_walk_without_names_finds_the_outermost_entry),
		cmocka_unit_test(test_an_entry_is_known_in_any_copy_of_its_bytecode),
		cmocka_unit_test(test_the_span_of_the_sdk_is_copied),
		cmocka_unit_test(test_a_thread_record_counts_only_where_it_is_valid),
		cmocka_unit_test(test_damage_anywhere_on_a_path_costs_a_bounded_number_of_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
