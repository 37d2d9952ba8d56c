/* Whole ELF files: recognising a runtime, debug offsets, unwind rows, symbols and DWARF. */
#include <unistd.h>
#include <zlib.h>

#include "binary/debug_file.h"
#include "binary/lines.h"
#include "binary/prologue.h"
#include "binary/symbols.h"
#include "binary/unwind.h"
#include "runtime/cpython/asyncio.h"
#include "tests/fuzz/harness.h"

#define ADDRESSES_TRIED 24

static void find_eval(struct cursor input)
{
	struct address_range parts[EVAL_PARTS];
	struct image image;

	if (image_open(&image, fuzz_file(input)))
		return;
	runtime_find_eval(&image, parts);
	image_close(&image);
}

static void recognise(struct cursor input)
{
	struct interpreter interpreter = { 0 };
	struct elf_file file;
	GElf_Phdr text;

	if (elf_open(&file, fuzz_file(input)))
		return;
	if (runtime_recognise(&file, &interpreter)) {
		expect(*interpreter.problem || interpreter.layout.kind);
		expect_printable(interpreter.version);
		expect_printable(interpreter.problem);
		elf_text_segment(&file, &text);
		elf_keeps_frame_pointers(&file);
	}
	elf_close(&file);
	find_eval(input);
}

/* The seeds store PyPy's table of types as it is. Mending its checksum lets mutations through. */
static void recognise_pypy(struct cursor input)
{
	size_t size = fuzz_size(input);
	uint8_t *copy = xmemdup(input.at, size), *stream = memmem(copy, size, "\x78\xda\x01", 3);
	struct cursor rest = { stream ? stream + 3 : copy + size, copy + size, false };
	struct cursor text = cursor_take(&rest, cursor_fixed(&rest, 4) & UINT16_MAX);
	uint32_t sum = htobe32(adler32(1, text.at, fuzz_size(text)));

	if (fuzz_size(rest) >= sizeof(sum))
		memcpy(copy + (rest.at - copy), &sum, sizeof(sum));
	recognise((struct cursor){ copy, copy + size, false });
	free(copy);
}

static void apply_asyncio_exports(struct cursor input)
{
	struct asyncio_exports exports = { 0 };
	struct task_layout layout = { 0 };

	memcpy(&exports, input.at, MIN(fuzz_size(input), sizeof(exports)));
	if (asyncio_exports_apply(&exports, &layout))
		expect(layout.task_size <= ASYNCIO_OBJECT_MAX &&
		       layout.task_waiter < layout.task_size &&
		       layout.future_state < layout.task_size);
}

static void make_rows(struct cursor input)
{
	row_list rows = { 0 };
	struct image image;

	if (image_open(&image, fuzz_file(input)))
		return;
	unwind_rows(&image, &rows);
	for (size_t at = 0; at < rows.count; at++) {
		const struct unwind_row *row = &rows.items[at];

		expect(row->rule <= RULE_UNSUPPORTED && (!at || row[-1].offset < row->offset));
		expect(unwind_find(&rows, row->offset).offset == row->offset);
	}
	vec_release(&rows);
	image_close(&image);
}

/* Every path leads back to the input. */
static int open_input(const struct opener *opener, const char *path)
{
	return dup(opener->root);
}

static void follow_debug_links(const struct image *image)
{
	struct opener opener = { open_input, image->file.fd };
	int fds[] = { debug_file_open(image, "/lib/libfuzz.so", &opener),
		      debug_file_open_shared(image, &opener) };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static void read_symbols(struct cursor input)
{
	struct symbols symbols = { 0 };
	struct image image;

	if (image_open(&image, fuzz_file(input)))
		return;
	free(image_soname(&image));
	follow_debug_links(&image);
	symbols_add(&symbols, &image);
	vec_for_each(&symbols.list, symbol)
		expect(symbols_find(&symbols, symbol->address) == symbol && strlen(symbol->name));
	symbols_release(&symbols);
	image_close(&image);
}

static void find_places(struct lines *lines, uint64_t address)
{
	struct source_place places[INLINED_MAX];
	size_t count = lines_find(lines, address, places);

	expect(count <= INLINED_MAX);
	for (size_t at = 0; at < count; at++) {
		free(xstrdup(places[at].function ?: ""));
		free(xstrdup(places[at].path ?: ""));
	}
}

static void read_lines(struct cursor input)
{
	int fd = fuzz_file(input);
	struct lines *lines = lines_open(fd, -1);
	GElf_Shdr text;
	struct image image;

	if (lines && !image_open(&image, fd)) {
		if (elf_section(&image.file, ".text", &text))
			for (int i = 0; i < ADDRESSES_TRIED; i++)
				find_places(lines,
					    text.sh_addr + text.sh_size / ADDRESSES_TRIED * i);
		image_close(&image);
	}
	if (lines)
		lines_close(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct parser parsers[] = {
		{ 'r', recognise },  { 'a', apply_asyncio_exports },
		{ 'u', make_rows },  { 's', read_symbols },
		{ 'l', read_lines }, { 'y', recognise_pypy },
	};

	return fuzz_one_of(parsers, data, size);
}
