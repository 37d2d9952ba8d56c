/* What describes code: line tables, strings, call frame information, symbols and perf maps. */
#include "base/text.h"
#include "binary/arch.h"
#include "binary/arm64.h"
#include "binary/demangle.h"
#include "resolve/perf_map.h"
#include "runtime/cpython/lines.h"
#include "runtime/cpython/str.h"
#include "runtime/pypy/lines.h"
#include "tests/fuzz/harness.h"

#define TEXT_START 0x1000

static void decode_lines(struct cursor input)
{
	uint32_t minor = cursor_byte(&input), first_line = cursor_fixed(&input, 4);
	line_table lines = { 0 };

	cpython_lines_decode(minor, input.at, fuzz_size(input), first_line, &lines);
	for (size_t at = 0; at < lines.count; at++)
		expect(line_table_find(&lines, lines.items[at].offset) == (ssize_t)at);
	vec_release(&lines);
}

static void decode_pypy_lines(struct cursor input)
{
	bool positions = cursor_byte(&input) & 1;
	uint32_t first_line = cursor_fixed(&input, 4);
	line_table lines = { 0 };

	pypy_lines_decode(positions, input.at, fuzz_size(input), first_line, &lines);
	vec_release(&lines);
}

static void decode_str(struct cursor input)
{
	unsigned int width = cursor_byte(&input);
	char *text = cpython_str_decode(input.at, fuzz_size(input), width);

	expect_printable(text);
	free(text);
}

static void check_rows(row_list *rows, uint32_t size)
{
	for (size_t at = 0; at < rows->count; at++) {
		const struct unwind_row *row = &rows->items[at];

		expect(row->offset - TEXT_START <= size && row->rule <= RULE_UNSUPPORTED);
		expect(!at || row[-1].offset < row->offset);
	}
	vec_release(rows);
}

static void run_cfi(struct cursor input)
{
	struct cfi_function function = { .offset = TEXT_START };
	row_list rows = { 0 };

	function.size = cursor_fixed(&input, 2) + 1;
	function.code_factor = cursor_uleb(&input);
	function.data_factor = cursor_sleb(&input);
	function.return_register = cursor_uleb(&input);
	function.signal = cursor_byte(&input) == 'S';
	function.common = cursor_take(&input, cursor_byte(&input));
	function.own = input;
	cfi_run(&function, &rows);
	check_rows(&rows, function.size);
}

static void read_machine_code(struct cursor input)
{
	const uint64_t start = TEXT_START, end = 1 << 20;
	uint32_t size = fuzz_size(input);
	row_list rows = { 0 };
	uint64_t span[2];

	arch_infer_rows(input.at, size, TEXT_START, &rows);
	check_rows(&rows, size);
	if (arch_cold_part(input.at, size, end / 2, start, end, span))
		expect(start <= span[0] && span[0] < span[1]);
}

static void read_arm64_code(struct cursor input)
{
	row_list rows = { 0 };

	arm64_infer_rows(input.at, fuzz_size(input), TEXT_START, &rows);
	check_rows(&rows, fuzz_size(input));
}

static void demangle_symbol(struct cursor input)
{
	char *library = fuzz_line(&input), *symbol = fuzz_line(&input);
	bool wrapper;
	char *name = demangle(symbol, library, &wrapper);

	expect(*name || !*symbol);
	free(name);
	free(symbol);
	free(library);
}

/* The file grows between two readings, as a JIT's does. */
static void read_perf_map(struct cursor input)
{
	size_t first = cursor_byte(&input);
	struct cursor start = { input.at, input.at + MIN(first, fuzz_size(input)), false };
	char *path = xasprintf("/proc/self/fd/%d", fuzz_file(start));
	struct perf_map map = { .file = fopen(path, "re") };

	expect(map.file);
	perf_map_read(&map);
	fuzz_file(input);
	perf_map_read(&map);
	vec_for_each(&map.entries, entry) {
		struct frame *frame = perf_map_find(&map, entry->start);

		expect(frame && frame == perf_map_find(&map, entry->start + entry->size - 1));
		expect_printable_frame(frame);
	}
	perf_map_release(&map);
	free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct parser parsers[] = {
		{ 'l', decode_lines },	    { 's', decode_str },      { 'c', run_cfi },
		{ 'm', read_machine_code }, { 'd', demangle_symbol }, { 'p', read_perf_map },
		{ 'y', decode_pypy_lines }, { 'a', read_arm64_code },
	};

	return fuzz_one_of(parsers, data, size);
}
