#include "runtime/cpython/eval.h"

#include "binary/arch.h"

#define EVAL_LOOP "_PyEval_EvalFrameDefault"
#define EVAL_LOOP_MAX (1 << 20)

static struct address_range range_of(const GElf_Sym *symbol)
{
	return (struct address_range){ symbol->st_value, symbol->st_value + symbol->st_size };
}

/* A stripped file has no symbol for it, but the hot part branches there. */
static struct address_range find_cold_part(const struct image *image, const GElf_Sym *hot)
{
	const struct text_segment *text = image->text.segments;
	uint64_t span[2] = { 0 };
	uint8_t *code;
	GElf_Sym cold;
	size_t size;

	if (elf_symbol(&image->file, SHT_SYMTAB, EVAL_LOOP ".cold", &cold))
		return range_of(&cold);
	code = xmalloc(EVAL_LOOP_MAX);
	size = elf_read(&image->file, hot->st_value, code, MIN(hot->st_size, EVAL_LOOP_MAX));
	arch_cold_part(code, size, hot->st_value, text->address, text->address + text->size, span);
	free(code);
	return (struct address_range){ span[0], span[1] };
}

bool cpython_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS])
{
	GElf_Shdr section;
	bool has_state = elf_section(&image->file, ".PyRuntime", &section);
	GElf_Sym hot;

	if (!elf_symbol(&image->file, SHT_DYNSYM, EVAL_LOOP, &hot) &&
	    !(has_state && elf_symbol(&image->file, SHT_SYMTAB, EVAL_LOOP, &hot)))
		return has_state;
	parts[0] = range_of(&hot);
	parts[1] = find_cold_part(image, &hot);
	return true;
}
