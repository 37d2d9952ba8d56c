/* What user space parses of PyPy: its line tables, its types, its machine code and its lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "runtime/pypy/build.h"
#include "runtime/pypy/code_list.h"
#include "runtime/pypy/lines.h"
#include "runtime/pypy/pypy.h"
#include "runtime/pypy/statics.h"
#include "runtime/pypy/types.h"
#include "tests/unit/fake_pypy.h"

#include <cmocka.h>

#define FORWARDED ((uint32_t)-42)
#define WINDOW (128 << 10)

#define TYPES                                                                                      \
	"member0 ?\n"                                                                              \
	"member1    GcStruct Base { super, inst_name }\n"                                          \
	"member2    GcStruct BaseOf { super, inst_a, inst_space, inst_ab, inst_b }\n"

enum {
	TEXT = 1 << 12,
	DATA = 1 << 19,
	BSS = 1 << 20
};

/* An ELF file in which each byte's address is its offset. */
struct fake_file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[5];
	char names[32];
};

static uint8_t *file_new(void)
{
	struct fake_file *file = xcalloc(1, BSS);

	*file = (struct fake_file){
		{ { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  EM_X86_64,
		  EV_CURRENT,
		  .e_phoff = offsetof(struct fake_file, segment),
		  offsetof(struct fake_file, sections),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  1,
		  sizeof(Elf64_Shdr),
		  5,
		  1 },
		{ PT_LOAD, .p_filesz = BSS, .p_memsz = 2UL * BSS },
		{ { 0 },
		  { .sh_type = SHT_STRTAB,
		    .sh_offset = offsetof(struct fake_file, names),
		    .sh_size = sizeof(file->names) },
		  { 1, SHT_PROGBITS, .sh_addr = TEXT, TEXT, DATA - TEXT },
		  { 7, SHT_PROGBITS, .sh_addr = DATA, DATA, BSS - DATA },
		  { 13, SHT_NOBITS, .sh_addr = BSS, .sh_size = BSS } },
		"\0.text\0.data\0.bss",
	};
	return (uint8_t *)file;
}

static void file_open(struct elf_file *file, const uint8_t *bytes)
{
	int fd = memfd_create("pypy", MFD_CLOEXEC);

	assert_int_equal(write(fd, bytes, BSS), BSS);
	assert_int_equal(elf_open(file, fd), 0);
}

static void file_close(struct elf_file *file)
{
	elf_close(file);
	close(file->fd);
}

static uint32_t line_at(const line_table *lines, uint32_t offset)
{
	ssize_t run = line_table_find(lines, offset);

	return run < 0 ? 0 : lines->items[run].line;
}

static size_t encode_position(uint8_t *to, uint32_t number, bool columns)
{
	size_t size = 0;

	for (uint32_t rest = number; !size || rest; rest >>= 7)
		to[size++] = (rest & 0x7f) | (rest > 0x7f) << 7;
	if (!number)
		return size;
	memcpy(to + size, (uint8_t[]){ columns, 0x80, 0 }, 3);
	return size + (columns ? 3 : 1);
}

static void random_positions_read_back_and_a_cut_table_keeps_its_start(void **state)
{
	enum {
		COUNT = 50,
		FIRST = 10
	};
	unsigned int seed = 1;

	for (int round = 0; round < 200; round++) {
		size_t ends[COUNT], size = 0, cut;
		uint32_t numbers[COUNT];
		uint8_t table[8 * COUNT], *copy;
		line_table lines = { 0 };

		for (size_t at = 0; at < COUNT; at++) {
			numbers[at] = rand_r(&seed) % (1 << rand_r(&seed) % 20);
			size += encode_position(table + size, numbers[at], rand_r(&seed) % 2);
			ends[at] = size;
		}
		cut = round % 2 ? size : 1 + rand_r(&seed) % size;
		copy = xmemdup(table, cut);
		pypy_lines_decode(true, copy, cut, FIRST, &lines);
		for (size_t at = 0; at < COUNT && ends[at] <= cut; at++)
			assert_int_equal(line_at(&lines, 2 * at),
					 numbers[at] ? FIRST + numbers[at] - 1 : 0);
		assert_int_equal(line_at(&lines, 2 * COUNT), 0);
		vec_release(&lines);
		free(copy);
	}
}

/* Returns the size of the compressed text. */
static size_t write_types(uint8_t *bytes, size_t at)
{
	static const uint32_t ids[] = { 3, 0, 0, 8, 4000 };
	uLongf size = 1024;

	assert_int_equal(compress2(bytes + at, &size, (const Bytef *)TYPES, strlen(TYPES), 9),
			 Z_OK);
	memcpy(bytes + at - 8, &size, 8);
	memcpy(bytes + DATA + 64, ids, sizeof(ids));
	return size;
}

static bool load_types(const uint8_t *bytes, struct pypy_types *types)
{
	struct elf_file file;
	bool found;

	file_open(&file, bytes);
	found = pypy_types_load(types, &file, section_named(&file, ".data"));
	file_close(&file);
	return found;
}

static void types_are_found_on_either_side_of_a_windows_edge(void **state)
{
	for (size_t at = DATA + WINDOW - 16; at <= DATA + WINDOW + 16; at += 8) {
		uint8_t *bytes = file_new();
		struct pypy_types types;

		write_types(bytes, at);
		assert_true(load_types(bytes, &types));
		assert_int_equal(pypy_type_id(&types, "Base"), 8);
		assert_int_equal(pypy_type_id(&types, "BaseOf"), 4000);
		assert_int_equal(pypy_type_id(&types, "Bas"), 0);
		assert_int_equal(pypy_type_offset(&types, "Base", 8, NULL), 16);
		assert_int_equal(pypy_type_offset(&types, "BaseOf", 16, "inst_a"), 16);
		assert_int_equal(pypy_type_offset(&types, "BaseOf", 16, "inst_b"), 32);
		assert_int_equal(pypy_type_offset(&types, "Base", 8, "inst_a"), 0);
		assert_int_equal(pypy_type_offset(&types, "BaseOf", 0, "inst_b"), 0);
		pypy_types_release(&types);
		free(bytes);
	}
}

static void a_damaged_table_of_types_is_refused(void **state)
{
	uint8_t *bytes = file_new();
	size_t size = write_types(bytes, DATA + 1024);
	struct pypy_types types;

	for (size_t at = DATA + 1024; at < DATA + 1024 + size; at += 7) {
		bytes[at] ^= 1;
		assert_false(load_types(bytes, &types));
		bytes[at] ^= 1;
	}
	bytes[DATA + 64] = 9;
	assert_false(load_types(bytes, &types));
	free(bytes);
}

/* The instruction's last four bytes are the distance to `target`. */
static void write_relative(uint8_t *bytes, size_t at, const char *start, uint32_t target)
{
	uint32_t distance = target - (at + strlen(start) + 4);

	memcpy(mempcpy(bytes + at, start, strlen(start)), &distance, 4);
}

static void write_uses(uint8_t *bytes, size_t at, uint32_t codemap, uint32_t gil)
{
	memcpy(bytes + at, (uint8_t[]){ 0xb8, 7, 0, 0, 0 }, 5);
	write_relative(bytes, at + 5, "\x48\x8d\x15", codemap);
	memcpy(bytes + at + 12, (uint8_t[]){ 0x48, 0x8b, 0x0c, 0xc2, 0x48, 0x85, 0xc9 }, 7);
	write_relative(bytes, at + 19, "\xf0\x48\x0f\xb1\x15", gil);
}

static void assert_statics(const uint8_t *bytes, uint64_t codemap, uint64_t gil)
{
	struct pypy_statics statics;
	struct elf_file file;

	file_open(&file, bytes);
	pypy_statics_find(&file, &statics);
	file_close(&file);
	assert_int_equal(statics.codemap, codemap);
	assert_int_equal(statics.gil, gil);
}

static void variables_are_those_of_a_majority_of_instructions(void **state)
{
	for (size_t before = 0; before < 30; before += 3) {
		uint8_t *bytes = file_new();

		write_uses(bytes, TEXT + 100, BSS + 8, BSS + 16);
		assert_statics(bytes, 0, 0);
		write_uses(bytes, TEXT + WINDOW - before, BSS + 8, BSS + 16);
		write_uses(bytes, TEXT + 200, BSS + 24, BSS + 32);
		assert_statics(bytes, BSS + 8, BSS + 16);
		write_uses(bytes, TEXT + 300, BSS + 24, DATA);
		assert_statics(bytes, 0, BSS + 16);
		free(bytes);
	}
}

static const char *name_of(struct fake_pypy *fake, uint64_t id)
{
	const struct pypy_function *function = pypy_code_list_find(&fake->instance, id);

	if (!function)
		return "";
	snprintf(fake->text, sizeof(fake->text), "%.*s", (int)function->parts[CODE_NAME].size,
		 function->parts[CODE_NAME].bytes);
	return fake->text;
}

/* As a collection does, which has not yet come to the pointers. */
static void move_object(struct fake_pypy *fake, uint64_t object, size_t size)
{
	uint64_t copy = fake_pypy_allocate(fake, size);

	for (size_t at = 0; at < size; at += 8)
		fake_pypy_put(fake, copy + at, fake_pypy_get(fake, object + at));
	fake_pypy_put(fake, object, FORWARDED);
	fake_pypy_put(fake, object + 8, copy);
}

static void code_is_found_by_its_id_while_it_is_made_moved_and_replaced(void **state)
{
	struct fake_pypy *fake = fake_pypy_new();
	unsigned int seed = 1;
	char name[16];

	for (uint64_t id = 1000; id < 5000; id += 2UL * PYPY_ID_STEP) {
		size_t index = rand_r(&seed) % FAKE_PYPY_HANDLES;
		uint64_t code;

		snprintf(name, sizeof(name), "f%u", (unsigned int)id);
		fake_pypy_code(fake, "replaced", id + PYPY_ID_STEP, index);
		code = fake_pypy_code(fake, name, id, index);
		if (rand_r(&seed) % 2)
			move_object(fake,
				    fake_pypy_get(fake, code + fake->layout->code_parts[CODE_NAME]),
				    32);
		if (rand_r(&seed) % 2)
			move_object(fake, code, fake->layout->code_span);
		assert_string_equal(name_of(fake, id), name);
		assert_string_equal(name_of(fake, id + PYPY_ID_STEP), "");
	}
	fake_pypy_free(fake);
}

static void code_that_makes_no_sense_has_no_name(void **state)
{
	struct fake_pypy *fake = fake_pypy_new();
	uint32_t name = fake->layout->code_parts[CODE_NAME];

	fake_pypy_put(fake, fake->codes[0], fake->layout->frame_type);
	fake_pypy_put(fake, fake->codes[1] + name, fake->codes[1]);
	fake_pypy_put(fake,
		      fake_pypy_get(fake, fake->codes[2] + name) +
			      offsetof(struct pypy_string, size),
		      ~0ULL);
	for (const char *at = "abc"; *at; at++)
		assert_string_equal(name_of(fake, fake_pypy_id(*at)), "");
	assert_string_equal(name_of(fake, fake_pypy_id('d')), "d");
	fake_pypy_put(fake, fake->handles + PYPY_ARRAY_LENGTH, 1ULL << 40);
	assert_string_equal(name_of(fake, fake_pypy_id('e')), "");
	fake_pypy_free(fake);
}

static void a_list_that_keeps_changing_is_not_read_without_end(void **state)
{
	enum {
		COUNT = 100000,
		ROUNDS = 100
	};
	struct fake_pypy *fake = fake_pypy_new();
	uint64_t list = fake_pypy_allocate(fake, PYPY_ARRAY_ITEMS + 8UL * COUNT);

	fake_pypy_put(fake, list + PYPY_ARRAY_LENGTH, COUNT);
	fake_pypy_put(fake, fake->instance.anchor + pypy_build(&fake->interpreter)->code_handles,
		      list);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		for (uint64_t at = 0; at < COUNT; at++)
			fake_pypy_put(fake, list + PYPY_ARRAY_ITEMS + 8 * at, at + round);
		assert_string_equal(name_of(fake, round * PYPY_ID_STEP), "");
	}
	assert_in_range(fake->reads, COUNT, COUNT * ROUNDS / 4);
	fake_pypy_free(fake);
}

static void threads_are_listed_and_a_cycle_is_named(void **state)
{
	struct fake_pypy *fake = fake_pypy_new();
	runtime_thread_list threads = { 0 };

	assert_int_equal(pypy_ops.threads(&fake->instance, &threads), 0);
	assert_int_equal(threads.count, 1);
	assert_int_equal(threads.items[0].id, fake->host.walk.thread_pointer);
	fake_pypy_put(fake, fake->thread + offsetof(struct pypy_thread, next), fake->thread);
	assert_int_equal(pypy_ops.threads(&fake->instance, &threads), -ELOOP);
	vec_release(&threads);
	fake_pypy_free(fake);
}

static void a_threads_id_must_point_to_itself(void **state)
{
	struct fake_pypy *fake = fake_pypy_new();
	uint64_t id = fake_pypy_allocate(fake, 8);
	struct error error;

	fake_pypy_put(fake, fake->thread + fake->layout->thread_id, id);
	assert_int_equal(pypy_ops.check(&fake->instance, &error), -EINVAL);
	fake_pypy_put(fake, id, id);
	assert_int_equal(pypy_ops.check(&fake->instance, &error), 0);
	fake_pypy_free(fake);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_positions_read_back_and_a_cut_table_keeps_its_start),
		cmocka_unit_test(types_are_found_on_either_side_of_a_windows_edge),
		cmocka_unit_test(a_damaged_table_of_types_is_refused),
		cmocka_unit_test(variables_are_those_of_a_majority_of_instructions),
		cmocka_unit_test(code_is_found_by_its_id_while_it_is_made_moved_and_replaced),
		cmocka_unit_test(code_that_makes_no_sense_has_no_name),
		cmocka_unit_test(a_list_that_keeps_changing_is_not_read_without_end),
		cmocka_unit_test(threads_are_listed_and_a_cycle_is_named),
		cmocka_unit_test(a_threads_id_must_point_to_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
