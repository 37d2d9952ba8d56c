/* What is read from a file of code: its unwind rows, its names, and a perf map beside it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "binary/arch.h"
#include "binary/demangle.h"
#include "binary/lines.h"
#include "binary/symbols.h"
#include "binary/unwind.h"
#include "resolve/perf_map.h"

static int open_library_of(const char *soname, const char *function)
{
	void *library = dlopen(soname, RTLD_LAZY);
	Dl_info info;

	assert_non_null(library);
	assert_true(dladdr(dlsym(library, function), &info));
	return open(info.dli_fname, O_RDONLY);
}

static int saved_at(Dwarf_Frame *frame, int number)
{
	Dwarf_Op memory[3], *operations;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, number, memory, &operations, &count), 0);
	return count == 2 && operations[1].atom == DW_OP_plus_uconst ? (int)operations[1].number
								     : 0;
}

static void assert_agrees(Dwarf_CFI *cfi, uint64_t address, const struct unwind_row *row)
{
	Dwarf_Frame *frame;
	Dwarf_Op *cfa;
	size_t count;

	assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
	assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
	assert_int_equal(count, 1);
	assert_int_equal(cfa->number, row->rule == RULE_SP ? DWARF_SP : DWARF_FP);
	assert_int_equal(cfa->number2, row->cfa);
	assert_int_equal(saved_at(frame, DWARF_FP), row->fp);
	assert_int_equal(saved_at(frame, dwarf_frame_info(frame, NULL, NULL, NULL)), row->ra);
	free(frame);
}

static void rows_agree_with_libdw(void **state)
{
	int fd = open_library_of("libc.so.6", "getpid");
	size_t compared = 0, roots = 0;
	row_list rows = { 0 };
	struct image image;
	uint64_t address;
	Dwarf_CFI *cfi;

	assert_int_equal(image_open(&image, fd), 0);
	assert_true(unwind_rows(&image, &rows));
	cfi = dwarf_getcfi_elf(image.file.elf);
	for (size_t i = 0; i + 1 < rows.count; i++) {
		const struct unwind_row *row = &rows.items[i];

		roots += row->rule == RULE_ROOT;
		if (row->rule != RULE_SP && row->rule != RULE_FP)
			continue;
		assert_true(text_address(&image.text, row->offset, &address));
		assert_agrees(cfi, address, row);
		assert_agrees(cfi, address + row[1].offset - row->offset - 1, row);
		compared++;
	}
	assert_true(compared > 10000 && roots);
	dwarf_cfi_end(cfi);
	image_close(&image);
	vec_release(&rows);
	close(fd);
}

static void a_bucket_has_every_row_that_holds_in_its_stretch(void **state)
{
	unsigned int seed = 1;

	for (size_t count = 1; count < 200; count += 3) {
		struct unwind_bucket *buckets = xcalloc(UNWIND_BUCKETS(count), sizeof(*buckets));
		row_list rows = { 0 };
		uint32_t offset = 0;
		uint8_t log;

		while (rows.count < count) {
			offset += 1 + rand_r(&seed) % (rand_r(&seed) % 16 ? 64 : 1 << 24);
			vec_push(&rows, (struct unwind_row){ .offset = offset });
		}
		log = unwind_index(&rows, buckets);
		for (size_t at = 0; at < count; at++) {
			uint64_t first = rows.items[at].offset;
			uint64_t last = at + 1 < count ? rows.items[at + 1].offset - 1 : UINT32_MAX;

			for (uint64_t stretch = first >> log;
			     stretch <= MIN(last >> log, UNWIND_BUCKETS(count) - 1); stretch++)
				assert_in_range(at - buckets[stretch].first, 0,
						buckets[stretch].count - 1);
			assert_true(first >> log < UNWIND_BUCKETS(count));
		}
		vec_release(&rows);
		free(buckets);
	}
}

/* Returns whether the rows were sound. */
static bool read_everything(int fd)
{
	struct source_place places[INLINED_MAX];
	struct symbols symbols = { 0 };
	row_list rows = { 0 };
	struct lines *lines;
	struct image image;
	bool sound, wrapper;

	if (image_open(&image, fd))
		return false;
	sound = unwind_rows(&image, &rows);
	for (size_t i = 1; i < rows.count; i++)
		assert_true(rows.items[i - 1].offset < rows.items[i].offset);
	symbols_add(&symbols, &image);
	lines = lines_open(fd, -1);
	vec_for_each(&symbols.list, symbol) {
		assert_ptr_equal(symbols_find(&symbols, symbol->address), symbol);
		free(demangle(symbol->name, "libz.so", &wrapper));
		lines_find(lines, symbol->address, places);
	}
	free(image_build_id(&image));
	free(image_soname(&image));
	lines_close(lines);
	symbols_release(&symbols);
	vec_release(&rows);
	image_close(&image);
	return sound;
}

static void damaged_files_are_survived(void **state)
{
	static uint8_t original[1 << 20];
	int source = open_library_of("libz.so.1", "deflate"), fd = memfd_create("damaged", 0);
	size_t size = read(source, original, sizeof(original)), unsound = 0;
	unsigned int seed = 1;
	struct image image;
	GElf_Shdr frames;

	assert_true(read_everything(source));
	assert_int_equal(image_open(&image, source), 0);
	assert_non_null(elf_section(&image.file, ".eh_frame", &frames));
	for (int round = 0; round < 600; round++) {
		const uint64_t parts[][2] = { { 0, 1024 },
					      { frames.sh_offset, frames.sh_size },
					      { size - 2048, 2048 } };
		const uint64_t *part = parts[round % 3];

		assert_int_equal(pwrite(fd, original, size, 0), size);
		for (int left = 1 + rand_r(&seed) % 16; left; left--)
			assert_int_equal(pwrite(fd, &(uint8_t){ rand_r(&seed) }, 1,
						part[0] + rand_r(&seed) % part[1]),
					 1);
		unsound += !read_everything(fd);
	}
	assert_in_range(unsound, 50, 550);

	assert_int_equal(pwrite(fd, original, size, 0), size);
	assert_int_equal(ftruncate(fd, frames.sh_offset + frames.sh_size / 2), 0);
	assert_false(read_everything(fd));
	image_close(&image);
	close(source);
	close(fd);
}

/* This program, which has DWARF, in a file that may be changed. */
static int copy_of_ourselves(void)
{
	int source = open("/proc/self/exe", O_RDONLY), fd = memfd_create("ourselves", 0);

	while (sendfile(fd, source, NULL, 1 << 30) > 0)
		;
	close(source);
	return fd;
}

/* Returns where the section's header lies in the file. */
static off_t find_section(int fd, const char *name, GElf_Shdr *header)
{
	struct elf_file file;
	off_t place;

	assert_int_equal(elf_open(&file, fd), 0);
	place = file.header.e_shoff +
		elf_ndxscn(elf_section(&file, name, header)) * sizeof(*header);
	elf_close(&file);
	return place;
}

static void a_string_ends_with_its_section(void **state)
{
	struct source_place places[INLINED_MAX];
	int fd = copy_of_ourselves();
	struct lines *lines;
	GElf_Shdr strings;
	char *endless;
	Dl_info info;

	find_section(fd, ".debug_line_str", &strings);
	endless = memset(xmalloc(strings.sh_size), 'x', strings.sh_size);
	assert_int_equal(pwrite(fd, endless, strings.sh_size, strings.sh_offset), strings.sh_size);
	assert_true(dladdr(copy_of_ourselves, &info));
	lines = lines_open(fd, -1);
	assert_true(lines_find(lines, (char *)copy_of_ourselves - (char *)info.dli_fbase, places));
	assert_int_equal(strspn(places[0].path, "x/"), strlen(places[0].path));
	lines_close(lines);
	free(endless);
	close(fd);
}

static void a_huge_section_is_refused_whatever_its_flags(void **state)
{
	int fd = copy_of_ourselves();
	GElf_Shdr header;
	off_t place = find_section(fd, ".debug_str", &header);

	header.sh_flags |= SHF_ALLOC;
	header.sh_size = 1 << 30;
	assert_int_equal(pwrite(fd, &header, sizeof(header), place), sizeof(header));
	assert_int_equal(ftruncate(fd, header.sh_offset + header.sh_size), 0);
	assert_null(lines_open(fd, -1));
	close(fd);
}

static void symbols_read_as_their_authors_wrote_them(void **state)
{
	static const char *const cases[][2] = {
		{ "deflate", "deflate" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "lookup.isra.0.cold", "lookup" },
		{ "_ZN8geometry4MeshIdE5relaxEP7_object", "geometry::Mesh<double>::relax" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
		{ "_RNvNtC0s0p1e", "_RNvNtC0s0p1e" },
		{ "_Znonsense", "_Znonsense" },
		{ "__pyx_pw_3pkg_4fast_3sum_all", "sum_all" },
		{ "__pyx_pf_3pkg_4fast_2do_work", "do_work" },
		{ "__pyx_pf_3pkg_4fast_first", "first" },
		{ "__pyx_pf_4fast_6Series_sum_all", "Series.sum_all" },
		{ "__pyx_pw_4fast_5outer_1inner", "outer.inner" },
		{ "__pyx_f_4fast_6series_step", "series.step" },
		{ "__pyx_fuse_0_1__pyx_f_4fast_add", "add" },
		{ "_ZL22__pyx_f_4fast_harmonici", "harmonic" },
		{ "__pyx_f_99short", "__pyx_f_99short" },
		{ "__pyx_memoryview_new", "__pyx_memoryview_new" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bool wrapper;
		char *name =
			demangle(cases[i][0], "fast.cpython-313-x86_64-linux-gnu.so", &wrapper);

		assert_string_equal(name, cases[i][1]);
		assert_int_equal(wrapper, !!strstr(cases[i][0], "_pw_"));
		free(name);
	}
}

/* Each type is made of two of the one before. */
static void a_name_that_doubles_is_cut_off(void **state)
{
	char symbol[1024] = "_Z1fI1aIiiE", *end = symbol + strlen(symbol), *name;
	bool wrapper;

	for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
		end += sprintf(end, "S0_IS%c_S%c_E", *last, *last);
	sprintf(end, "Evv");
	name = demangle(symbol, "", &wrapper);
	assert_int_equal(strlen(name), 1024);
	assert_memory_equal(name, "f<a<int, int>, a<a<int", 22);
	free(name);
}

static const char *name_at(struct perf_map *map, uint64_t address)
{
	const struct frame *frame = perf_map_find(map, address);

	return frame ? frame->name : "";
}

static void a_perf_map_is_read_as_it_grows(void **state)
{
	int fd = memfd_create("map", 0);
	struct perf_map map = { .file = fdopen(fd, "r") };
	const char *text =
		"1000 10 first one\n0x2000 20 old\n2010 8 new\n3000 10 third\n-1 1 bad\n";
	size_t middle = strstr(text, "hird") - text;

	assert_int_equal(pwrite(fd, text, middle, 0), middle);
	perf_map_read(&map);
	assert_string_equal(name_at(&map, 0x100f), "first one");
	assert_string_equal(name_at(&map, 0x1010), "");
	assert_string_equal(name_at(&map, 0x2000), "");
	assert_string_equal(name_at(&map, 0x2010), "new");
	assert_string_equal(name_at(&map, 0x3000), "");
	assert_true(map.unfinished && !map.damaged);

	assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
	perf_map_read(&map);
	assert_string_equal(name_at(&map, 0x3000), "third");
	assert_true(!map.unfinished && map.damaged);
	perf_map_release(&map);
}

static void entries_of_any_perf_map_never_overlap(void **state)
{
	static const char alphabet[] = "0123456789f   \n\n\0x\xff";
	unsigned int seed = 2;
	size_t entries = 0;
	char text[8192];

	for (int round = 0; round < 200; round++) {
		struct perf_map map = { .file = fmemopen(text, sizeof(text), "r") };

		for (size_t i = 0; i < sizeof(text); i++)
			text[i] = alphabet[rand_r(&seed) % (sizeof(alphabet) - 1)];
		perf_map_read(&map);
		for (size_t i = 1; i < map.entries.count; i++)
			assert_true(map.entries.items[i - 1].start +
					    map.entries.items[i - 1].size <=
				    map.entries.items[i].start);
		entries += map.entries.count;
		perf_map_release(&map);
	}
	assert_true(entries > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_agree_with_libdw),
		cmocka_unit_test(a_bucket_has_every_row_that_holds_in_its_stretch),
		cmocka_unit_test(damaged_files_are_survived),
		cmocka_unit_test(a_string_ends_with_its_section),
		cmocka_unit_test(a_huge_section_is_refused_whatever_its_flags),
		cmocka_unit_test(symbols_read_as_their_authors_wrote_them),
		cmocka_unit_test(a_name_that_doubles_is_cut_off),
		cmocka_unit_test(a_perf_map_is_read_as_it_grows),
		cmocka_unit_test(entries_of_any_perf_map_never_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
