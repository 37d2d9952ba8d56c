/* Reading objects out of a heap that is nothing but damage, in every release's layout. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/text.h"
#include "fake_python.h"
#include "runtime/cpython/locals.h"
#include "runtime/cpython/repr.h"
#include "runtime/cpython/threads.h"

#define STRIDE 1024
#define TYPES (FAKE_BASE + FAKE_SIZE / 2)
#define OBJECTS (TYPES + 32 * STRIDE)
#define OBJECT_COUNT 400
#define REPR_MAX 8192

#define TYPE_FLOAT 3 /* in `types` */

static const struct {
	const char *name;
	uint64_t flags;
} types[] = {
	{ "type", 1U << 31 },
	{ "int", 1 << 24 },
	{ "list", 1 << 25 },
	{ "float", 0 },
	{ "tuple", 1 << 26 },
	{ "str", 1 << 28 },
	{ "bytes", 1 << 27 },
	{ "dict", 1 << 29 },
	{ "set", 0 },
	{ "bool", 1 << 24 },
	{ "cell", 0 },
	{ "code", 0 },
	{ "\033[2J\xff", 1 << 9 | 1 << 4 | 1 << 2 },
};

static const CPYTHON_ROW(struct cpython_object_layout) rows[] = {
#include "runtime/cpython/rows/object.inc"
};

/* From 3.13, a build says for itself where some members are. */
static void export_offsets(struct fake_python *fake)
{
	struct cpython_build *build = (struct cpython_build *)fake->interpreter.notes;
	size_t row = ARRAY_SIZE(rows) - 1;
	const uint32_t *fixed, *exported;

	while (row && memcmp(&rows[row].release, &build->release, sizeof(build->release)))
		row--;
	assert_memory_equal(&rows[row].release, &build->release, sizeof(build->release));
	fixed = (const uint32_t *)&rows[row].fixed;
	exported = (const uint32_t *)&rows[row].exported;
	for (size_t i = 0; i < sizeof(rows->fixed) / sizeof(*fixed); i++)
		if (exported[i])
			memcpy((char *)&build->exports + exported[i], &(uint64_t){ fixed[i] }, 8);
}

static void put_word(struct fake_python *fake, uint64_t address, uint64_t value)
{
	fake_put(fake, address, value, sizeof(value));
}

static void put_types(struct fake_python *fake, const struct cpython_object_layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		uint64_t type = TYPES + i * STRIDE, name = type + STRIDE - 64;

		memcpy(fake->bytes + (name - FAKE_BASE), types[i].name, strlen(types[i].name) + 1);
		put_word(fake, type + layout->object_type, TYPES);
		put_word(fake, type + layout->type_name, name);
		put_word(fake, type + layout->type_flags, types[i].flags);
		put_word(fake, type + layout->type_base, type);
	}
}

static uint64_t put_object(struct fake_python *fake, const struct cpython_heap *heap, size_t index,
			   size_t type, uint64_t body)
{
	uint64_t object = OBJECTS + index * STRIDE;

	put_word(fake, object + heap->layout.object_type, TYPES + type * STRIDE);
	put_word(fake, object + heap->layout.object_body, body);
	return object;
}

static uint64_t plausible_word(void)
{
	switch (random() % 8) {
	case 0:
		return (uint64_t)random() << 33 ^ random();
	case 1:
	case 2:
	case 3:
		return random() % 40;
	default:
		return OBJECTS + random() % OBJECT_COUNT * STRIDE;
	}
}

static void assert_harmless(char *text)
{
	char *printable = text_printable(text);

	assert_string_equal(text, printable);
	assert_in_range(strlen(text), 1, REPR_MAX);
	free(printable);
}

static void test_any_heap_gives_bounded_printable_text(void **state)
{
	size_t containers = 0, variables = 0;

	srandom(1);
	for (size_t release = 0; release < FAKE_RELEASES; release++) {
		struct fake_python *fake = fake_python_new(fake_releases[release]);
		struct cpython_heap heap;

		export_offsets(fake);
		heap = cpython_heap_of(&fake->instance);
		put_types(fake, &heap.layout);
		for (size_t at = 0; at < OBJECT_COUNT * STRIDE; at += 8)
			put_word(fake, OBJECTS + at, plausible_word());
		for (size_t i = 0; i < OBJECT_COUNT; i++)
			put_object(fake, &heap, i, random() % ARRAY_SIZE(types), plausible_word());

		for (uint64_t at = OBJECTS; at < OBJECTS + OBJECT_COUNT * STRIDE; at += STRIDE) {
			char *text = cpython_repr(&heap, at);

			assert_harmless(text);
			containers += !!strchr("[({", *text);
			free(text);
			cpython_attribute(&heap, at, "name");
			cpython_lookup_int(&heap, at, plausible_word());
			for (uint64_t frame = at; frame < at + STRIDE / 2; frame += 8) {
				local_list *locals = cpython_locals(&fake->instance, frame);

				for (size_t i = 0; locals && i < locals->count; i++, variables++)
					assert_harmless(locals->items[i].repr);
				local_list_free(locals);
			}
		}
		fake_python_free(fake);
	}
	assert_true(containers > 100 && variables > 100);
}

static void test_any_float_reads_back_the_same(void **state)
{
	struct fake_python *fake = fake_python_new(fake_releases[0]);
	struct cpython_heap heap = cpython_heap_of(&fake->instance);

	put_types(fake, &heap.layout);
	srandom(2);
	for (int i = 0; i < 2000; i++) {
		double value =
			(double)random() / (double)(1ULL << random() % 60) * (i % 2 ? 1 : -1e9);
		uint64_t bits;
		char *text;

		memcpy(&bits, &value, sizeof(bits));
		text = cpython_repr(&heap, put_object(fake, &heap, 0, TYPE_FLOAT, bits));
		assert_true(strtod(text, NULL) == value);
		assert_non_null(strpbrk(text, ".e"));
		free(text);
	}
	fake_python_free(fake);
}

static void test_a_cyclic_thread_list_is_named(void **state)
{
	for (size_t release = 0; release < FAKE_RELEASES; release++) {
		struct fake_python *fake = fake_python_new(fake_releases[release]);
		struct fake_thread last = fake_thread(fake), middle = fake_thread(fake);
		runtime_thread_list threads = { 0 };

		fake_thread(fake);
		assert_int_equal(cpython_list_threads(&fake->instance, &threads), 0);
		assert_int_equal(threads.count, 3);
		assert_int_equal(threads.items[2].id, last.id);

		put_word(fake, last.state + fake->layout->thread_next, middle.state);
		assert_int_equal(cpython_list_threads(&fake->instance, &threads), -ELOOP);
		assert_in_range(threads.count, 6, 16);
		vec_release(&threads);
		fake_python_free(fake);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_heap_gives_bounded_printable_text),
		cmocka_unit_test(test_any_float_reads_back_the_same),
		cmocka_unit_test(test_a_cyclic_thread_list_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
