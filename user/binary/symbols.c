#include "binary/symbols.h"

#include <lzma.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TABLE_MAX (256 << 20)
#define MINI_DEBUG_MAX (64 << 20)
#define UNSIZED 48 /* taken for a function that gives no size, as an old _start does */
#define RANKED_LENGTH 255

/* malloc rather than __libc_malloc, and qsort_r rather than __GI___qsort_r. */
static uint32_t rank_of(const Elf64_Sym *symbol, const char *name)
{
	uint32_t underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;
	uint32_t local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
	size_t length = strnlen(name, RANKED_LENGTH);
	uint32_t outdated = memchr(name, '@', length) && !memmem(name, length, "@@", 2);

	return !symbol->st_size << 13 | outdated << 12 | local << 11 | underscores << 8 | length;
}

static void add_table(struct symbols *symbols, const struct image *image, const GElf_Shdr *header)
{
	Elf64_Sym *table = image_read_section(image, header, TABLE_MAX);
	char *strings = NULL;
	GElf_Shdr names;

	if (table && gelf_getshdr(elf_getscn(image->file.elf, header->sh_link), &names))
		strings = image_read_section(image, &names, TABLE_MAX);
	for (size_t i = 0; strings && i < header->sh_size / sizeof(*table); i++) {
		const Elf64_Sym *symbol = &table[i];
		int type = ELF64_ST_TYPE(symbol->st_info);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
		    symbol->st_size > UINT32_MAX || symbol->st_name >= names.sh_size ||
		    !strings[symbol->st_name])
			continue;
		vec_push(&symbols->list,
			 (struct symbol){ symbol->st_value, strings + symbol->st_name,
					  symbol->st_size ?: UNSIZED,
					  rank_of(symbol, strings + symbol->st_name) });
	}
	if (strings) {
		vec_push(&symbols->strings, strings);
		symbols->bytes += names.sh_size;
	}
	free(table);
}

static void add_first_table(struct symbols *symbols, const struct image *image, uint32_t type)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(image->file.elf, section)) && gelf_getshdr(section, &header))
		if (header.sh_type == type) {
			add_table(symbols, image, &header);
			return;
		}
}

static bool expand_xz(const void *packed, size_t size, int fd)
{
	lzma_stream stream = { .next_in = packed, .avail_in = size };
	lzma_ret status = lzma_stream_decoder(&stream, 2 * MINI_DEBUG_MAX, 0);
	uint8_t buffer[1 << 16];

	while (status == LZMA_OK && stream.total_out < MINI_DEBUG_MAX) {
		stream.next_out = buffer;
		stream.avail_out = sizeof(buffer);
		status = lzma_code(&stream, LZMA_FINISH);
		if (write(fd, buffer, sizeof(buffer) - stream.avail_out) < 0)
			status = LZMA_BUF_ERROR;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END;
}

/* Fedora and RHEL keep the names that they strip in a compressed ELF file within the file. */
static void add_mini_debug_info(struct symbols *symbols, const struct image *image)
{
	struct image inner;
	GElf_Shdr header;
	void *packed;
	int fd;

	if (!elf_section(&image->file, ".gnu_debugdata", &header))
		return;
	packed = image_read_section(image, &header, MINI_DEBUG_MAX);
	fd = packed ? memfd_create("debugdata", MFD_CLOEXEC) : -1;
	if (fd >= 0) {
		if (expand_xz(packed, header.sh_size, fd) && !image_open(&inner, fd)) {
			add_first_table(symbols, &inner, SHT_SYMTAB);
			image_close(&inner);
		}
		close(fd);
	}
	free(packed);
}

static int by_address(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (int)a->rank - (int)b->rank;
}

void symbols_add(struct symbols *symbols, const struct image *image)
{
	size_t kept = 0;

	symbols->bytes -= symbols->list.capacity * sizeof(struct symbol);
	add_first_table(symbols, image, SHT_SYMTAB);
	add_first_table(symbols, image, SHT_DYNSYM);
	add_mini_debug_info(symbols, image);
	vec_sort(&symbols->list, by_address);
	vec_for_each(&symbols->list, symbol)
		if (!kept || symbols->list.items[kept - 1].address != symbol->address)
			symbols->list.items[kept++] = *symbol;
	symbols->list.count = kept;
	symbols->bytes += symbols->list.capacity * sizeof(struct symbol);
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
	const struct symbol *list = symbols->list.items;
	size_t below = vec_count_up_to(&symbols->list, address, address);

	return below && address - list[below - 1].address < list[below - 1].size ? &list[below - 1]
										 : NULL;
}

void symbols_release(struct symbols *symbols)
{
	vec_for_each(&symbols->strings, strings)
		free(*strings);
	vec_release(&symbols->strings);
	vec_release(&symbols->list);
	symbols->bytes = 0;
}
