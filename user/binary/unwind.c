#include "binary/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/arch.h"
#include "binary/symbols.h"

#define EH_FRAME_MAX (128 << 20)
#define COMMON_MAX 256 /* bytes of a CIE, which is run again for each of its functions */
#define GAP_MIN 512    /* less code without a description is only padding and start-up stubs */
#define INFERRED_MAX (1 << 20)
#define INFERRED_TOTAL_MAX (256 << 20)
#define ROWS_MAX (1 << (UNWIND_ROWS_LOG - 1))

struct description {
	uint32_t offset, size; /* of the code in the file */
	uint32_t common;       /* the offset of its CIE */
	struct cursor code;
};

struct reader {
	const struct image *image;
	Elf_Data data;
	uint64_t address; /* of the data */
	VEC(struct description) functions;
	bool damaged;

	/* The CIE that was read last. */
	uint64_t common;
	struct cfi_function function;
	uint8_t encoding;
	bool augmented;
};

/* `address` is that of the cursor. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
	uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? address : 0;

	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + cursor_fixed(cursor, 8);
	case DW_EH_PE_udata4:
		return base + cursor_fixed(cursor, 4);
	case DW_EH_PE_sdata4:
		return base + (int32_t)cursor_fixed(cursor, 4);
	}
	return cursor_break(cursor);
}

/* The loader goes by the segments, so a file need have no sections. */
static uint64_t locate(const struct image *image, uint64_t *size)
{
	uint8_t bytes[12];
	struct cursor cursor = { bytes + 4, bytes + sizeof(bytes), false };
	GElf_Phdr segment;
	GElf_Shdr section;

	*size = EH_FRAME_MAX;
	if (elf_section(&image->file, ".eh_frame", &section)) {
		*size = MIN(section.sh_size, *size);
		return section.sh_addr;
	}
	if (!image_segment(image, PT_GNU_EH_FRAME, &segment) ||
	    elf_read(&image->file, segment.p_vaddr, bytes, sizeof(bytes)) != sizeof(bytes))
		return 0;
	return read_pointer(&cursor, bytes[1], segment.p_vaddr + 4);
}

static int read_entry(struct reader *reader, Dwarf_Off at, Dwarf_Off *next, Dwarf_CFI_Entry *entry)
{
	return dwarf_next_cfi(reader->image->file.header.e_ident, &reader->data, true, at, next,
			      entry);
}

static bool read_augmentation(struct reader *reader, const Dwarf_CIE *cie)
{
	struct cursor data = { cie->augmentation_data, cie->augmentation_data, false };

	reader->encoding = DW_EH_PE_absptr;
	reader->augmented = cie->augmentation[0] == 'z';
	if (!reader->augmented)
		return !cie->augmentation[0];
	data.end += cie->augmentation_data_size;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		if (*letter == 'R')
			reader->encoding = cursor_byte(&data);
		else if (*letter == 'L')
			cursor_byte(&data);
		else if (*letter == 'P')
			read_pointer(&data, cursor_byte(&data), 0);
		else if (*letter == 'S')
			reader->function.signal = true;
	}
	return !data.broken;
}

static bool read_common(struct reader *reader, uint64_t at)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (at == reader->common)
		return true;
	reader->common = UINT64_MAX;
	if (at >= reader->data.d_size || read_entry(reader, at, &next, &entry) ||
	    !dwarf_cfi_cie_p(&entry) || next - at > COMMON_MAX ||
	    entry.cie.initial_instructions > entry.cie.initial_instructions_end)
		return false;
	reader->function = (struct cfi_function){
		.common = { entry.cie.initial_instructions, entry.cie.initial_instructions_end,
			    false },
		.code_factor = entry.cie.code_alignment_factor,
		.data_factor = entry.cie.data_alignment_factor,
		.return_register = entry.cie.return_address_register,
	};
	if (!read_augmentation(reader, &entry.cie))
		return false;
	reader->common = at;
	return true;
}

static bool list_function(struct reader *reader, const Dwarf_FDE *fde)
{
	uint64_t here = reader->address + (fde->start - (uint8_t *)reader->data.d_buf);
	struct cursor code = { fde->start, fde->end, false };
	uint64_t address, size, offset;

	if (fde->start > fde->end || fde->CIE_pointer >= reader->data.d_size ||
	    !read_common(reader, fde->CIE_pointer))
		return false;
	address = read_pointer(&code, reader->encoding, here);
	size = read_pointer(&code, reader->encoding & 0x0f, 0);
	if (reader->augmented)
		cursor_take(&code, cursor_uleb(&code));
	if (code.broken || size > UINT32_MAX)
		return false;

	/* A linker may leave behind the description of a function that it has dropped. */
	if (size && image_offset(reader->image, address, &offset) && offset <= UINT32_MAX - size)
		vec_push(&reader->functions,
			 (struct description){ offset, size, fde->CIE_pointer, code });
	return true;
}

static void list_functions(struct reader *reader)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;
	int status;

	for (Dwarf_Off at = 0; !(status = read_entry(reader, at, &next, &entry)); at = next)
		if (!dwarf_cfi_cie_p(&entry) && !list_function(reader, &entry.fde)) {
			reader->damaged = true;
			return;
		}
	reader->damaged |= status < 0;
}

static int by_offset(const void *left, const void *right)
{
	const struct description *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

static void run_functions(struct reader *reader, row_list *rows)
{
	uint32_t end = 0;

	vec_for_each(&reader->functions, described) {
		if (described->offset < end || !read_common(reader, described->common))
			continue;
		end = described->offset + described->size;
		reader->function.offset = described->offset;
		reader->function.size = described->size;
		reader->function.own = described->code;
		/* It takes two bytes to make a row. */
		if (rows->count + (described->code.end - described->code.at) / 2 > ROWS_MAX ||
		    !cfi_run(&reader->function, rows))
			reader->damaged = true;
	}
}

static bool has_gap(const struct image *image, const row_list *rows)
{
	const struct text_segment *text = image->text.segments;

	for (size_t i = 1; i < rows->count; i++)
		if (rows->items[i - 1].rule == RULE_NONE &&
		    rows->items[i].offset - rows->items[i - 1].offset >= GAP_MIN)
			return true;
	return !rows->count ||
	       text->offset + text->size >= (uint64_t)rows->items[rows->count - 1].offset + GAP_MIN;
}

/* Assembly often comes without call frame information: all of OpenBLAS's kernels do. */
static void fill_gaps(const struct image *image, row_list *rows)
{
	uint8_t *code = xmalloc(INFERRED_MAX);
	uint64_t offset, end = 0, total = 0;
	struct symbols symbols = { 0 };
	row_list filled = { 0 };
	size_t next = 0;

	symbols_add(&symbols, image);
	vec_for_each(&symbols.list, symbol) {
		if (!image_offset(image, symbol->address, &offset) || offset < end ||
		    symbol->size > INFERRED_MAX || offset + symbol->size > UINT32_MAX)
			continue;
		for (; next < rows->count && rows->items[next].offset <= offset; next++)
			rows_append(&filled, rows->items[next]);
		if ((next && rows->items[next - 1].rule != RULE_NONE) ||
		    (next < rows->count && rows->items[next].offset < offset + symbol->size))
			continue;
		total += symbol->size;
		if (total > INFERRED_TOTAL_MAX || filled.count > ROWS_MAX ||
		    elf_read(&image->file, symbol->address, code, symbol->size) != symbol->size)
			break;
		end = offset + symbol->size;
		arch_infer_rows(code, symbol->size, offset, &filled);
		rows_append(&filled, (struct unwind_row){ .offset = end });
	}
	for (; next < rows->count; next++)
		rows_append(&filled, rows->items[next]);
	vec_release(rows);
	*rows = filled;
	symbols_release(&symbols);
	free(code);
}

static bool read_eh_frame(const struct image *image, row_list *rows)
{
	struct reader reader = { .image = image, .common = UINT64_MAX };
	uint64_t size;

	reader.address = locate(image, &size);
	if (!reader.address || !size)
		return !image->truncated;
	size = MIN(size, image->size);

	/* libdw reads a little past the end of an entry that is cut short. */
	reader.data.d_buf = xcalloc(size + 64, 1);
	reader.data.d_size = elf_read(&image->file, reader.address, reader.data.d_buf, size);
	reader.damaged = image->truncated || !reader.data.d_size;
	list_functions(&reader);
	vec_sort(&reader.functions, by_offset);
	run_functions(&reader, rows);
	vec_release(&reader.functions);
	free(reader.data.d_buf);
	return !reader.damaged;
}

bool unwind_rows(const struct image *image, row_list *rows)
{
	if (!read_eh_frame(image, rows))
		return false;
	if (has_gap(image, rows))
		fill_gaps(image, rows);
	return true;
}

struct unwind_row unwind_find(const row_list *rows, uint32_t offset)
{
	size_t below = vec_count_up_to(rows, offset, offset);

	return below ? rows->items[below - 1] : (struct unwind_row){ .rule = RULE_NONE };
}

uint8_t unwind_index(const row_list *rows, struct unwind_bucket *buckets)
{
	const struct unwind_row *items = rows->items;
	size_t count = UNWIND_BUCKETS(rows->count), first = 0, last = 0;
	uint8_t log = 0;

	while ((uint64_t)items[rows->count - 1].offset >> log >= count)
		log++;
	for (uint64_t at = 0; at < count; at++) {
		while (first + 1 < rows->count && items[first + 1].offset <= at << log)
			first++;
		while (last + 1 < rows->count && items[last + 1].offset < (at + 1) << log)
			last++;
		buckets[at] = (struct unwind_bucket){ first, .count = last - first + 1 };
	}
	return log;
}
