#include "runtime/cpython/jit.h"

#include <string.h>

#include "runtime/cpython/build.h"

#define RODATA_MAX (64 << 20)
#define EXECUTORS_MAX 65536
#define INTERPRETERS_MAX 1024
#define PAGE_SIZE_MIN 4096
#define CODE_MAX (1 << 28)

/* The format of jit_error(), which is compiled only along with the back end for machine code. */
#define JIT_ERROR "JIT %s (%d)"

struct jit_layout {
	uint32_t interpreter_size, expected_size; /* if they differ, the members may have moved */
	uint32_t interpreter_jit;
	uint32_t interpreter_list, executor_next;      /* up to 3.14 */
	uint32_t interpreter_array, interpreter_count; /* from 3.15 */
	uint32_t interpreter_cold,
		interpreter_cold_dynamic; /* shared by all exits not yet compiled */
	uint32_t executor_code, executor_size;
};

static const CPYTHON_ROW(struct jit_layout) rows[] = {
#include "runtime/cpython/rows/jit.inc"
};

unsigned int cpython_jit_traits(const struct elf_file *file)
{
	Elf_Scn *section;
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Data *data;

	if (!elf_symbol(file, SHT_DYNSYM, "_Py_Executors_InvalidateAll", &symbol))
		return 0;
	section = elf_section(file, ".rodata", &header);
	data = section && header.sh_size < RODATA_MAX ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf &&
			       memmem(data->d_buf, data->d_size, JIT_ERROR, sizeof(JIT_ERROR))
		       ? TRAIT_JIT
		       : TRAIT_TIER_TWO;
}

struct reading {
	const struct memory *memory;
	struct jit_layout layout;
	struct jit_report *report;
	size_t budget;
};

static uint64_t member(const struct reading *reading, uint64_t object, uint32_t offset)
{
	return object && offset ? memory_word(reading->memory, object + offset) : 0;
}

static void add_executor(struct reading *reading, uint64_t executor)
{
	uint64_t code = member(reading, executor, reading->layout.executor_code);
	uint64_t size = member(reading, executor, reading->layout.executor_size);

	/* These offsets are not exported, and may move within a release. */
	if (code && size && size < CODE_MAX && !((code | size) % PAGE_SIZE_MIN))
		vec_push(&reading->report->ranges, (struct address_range){ code, code + size });
}

static void add_executors(struct reading *reading, uint64_t interpreter)
{
	const struct jit_layout *layout = &reading->layout;
	uint64_t executor = member(reading, interpreter, layout->interpreter_list);
	uint64_t array = member(reading, interpreter, layout->interpreter_array);
	uint64_t count = member(reading, interpreter, layout->interpreter_count);

	for (; executor && reading->budget; reading->budget--) {
		add_executor(reading, executor);
		executor = member(reading, executor, layout->executor_next);
	}
	for (uint64_t at = 0; at < count && reading->budget; at++, reading->budget--)
		add_executor(reading, memory_word(reading->memory, array + 8 * at));
	add_executor(reading, member(reading, interpreter, layout->interpreter_cold));
	add_executor(reading, member(reading, interpreter, layout->interpreter_cold_dynamic));
}

static int by_start(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void put_in_order(struct jit_report *report)
{
	size_t kept = 0;

	vec_sort(&report->ranges, by_start);
	vec_for_each(&report->ranges, range)
		if (!kept || range->start >= report->ranges.items[kept - 1].end)
			report->ranges.items[kept++] = *range;
	report->ranges.count = kept;
}

void cpython_jit_report(const struct instance *instance, struct jit_report *report)
{
	const struct cpython_layout *walker = &instance->interpreter->layout.cpython;
	const struct cpython_build *build = cpython_build(instance->interpreter);
	struct reading reading = { &instance->memory, .report = report, .budget = EXECUTORS_MAX };
	uint64_t interpreter = member(&reading, instance->anchor, walker->runtime_interpreters);

	if (!(instance->process.traits & (TRAIT_JIT | TRAIT_TIER_TWO)) ||
	    cpython_table_read(build, rows, &reading.layout) != build->release.minor ||
	    !reading.layout.interpreter_jit ||
	    reading.layout.interpreter_size != reading.layout.expected_size)
		return;
	report->known = interpreter;
	for (int i = 0; interpreter && i < INTERPRETERS_MAX; i++) {
		report->enabled |=
			(uint8_t)member(&reading, interpreter, reading.layout.interpreter_jit);
		if (instance->process.traits & TRAIT_JIT)
			add_executors(&reading, interpreter);
		interpreter = memory_word(reading.memory, interpreter + walker->interpreter_next);
	}
	put_in_order(report);
}
