/*
 * The tracer's library exports a thread-local variable. Where the loader has put that is read from
 * what it wrote into the library's GOT, for whichever model of access the library was built with.
 */
#include "runtime/thread_record.h"

#include <string.h>
#include <unistd.h>

#include "binary/image.h"
#include "target/maps.h"

#define VARIABLE "otel_thread_ctx_v1"

/* A process that publishes records also has this mapping, of proposal 4719. */
#define PROCESS_CONTEXT "OTEL_CTX"

#define FILES_MAX 1024
#define MODULE_MAX 65536

/* An offset from the thread pointer is this small, and an address is not. */
#define STATIC_TLS_MAX (1 << 22)

/* A thread's vector of TLS blocks, in each libc. */
static const struct vector_layout {
	int32_t vector, length, stride;
}
#if defined(__x86_64__)
glibc = { 8, -16, 16 },
	musl = { 8, 0, 8 };
#elif defined(__aarch64__)
glibc = { 0, -16, 16 },
	musl = { -8, 0, 8 };
#endif

struct library {
	const struct memory *memory;
	const struct vector_layout *libc;
	struct image image;
	uint64_t bias;
};

static bool is_static_offset(uint64_t word)
{
	return word + STATIC_TLS_MAX < 2 * STATIC_TLS_MAX;
}

/* `index` is the address of a module's number, and then an offset into its block. */
static struct request_thread_record place_in_module(const struct library *library, uint64_t index)
{
	const struct vector_layout *libc = library->libc;
	uint64_t module = memory_word(library->memory, index);

	if (!module || module > MODULE_MAX)
		return (struct request_thread_record){ 0 };
	return (struct request_thread_record){
		.offset = (int64_t)memory_word(library->memory, index + 8),
		.vector = libc->vector,
		.length = libc->length,
		.slot = (int32_t)module * libc->stride,
		.module = module,
	};
}

static struct request_thread_record place_in_library(const struct library *library)
{
	const struct elf_file *file = &library->image.file;
	GElf_Rela entry;
	uint64_t word;

	/* A descriptor is a function and its argument, which is an offset where there was room. */
	if (elf_relocation(file, VARIABLE, R_X86_64_TLSDESC, R_AARCH64_TLSDESC, &entry))
		word = memory_word(library->memory, library->bias + entry.r_offset + 8);
	else if (elf_relocation(file, VARIABLE, R_X86_64_TPOFF64, R_AARCH64_TLS_TPREL, &entry))
		word = memory_word(library->memory, library->bias + entry.r_offset);
	else if (elf_relocation(file, VARIABLE, R_X86_64_DTPMOD64, R_AARCH64_TLS_DTPMOD, &entry))
		return place_in_module(library, library->bias + entry.r_offset);
	else
		word = 0;
	if (is_static_offset(word))
		return (struct request_thread_record){ .offset = (int64_t)word };
	return place_in_module(library, word);
}

/* Returns whether this is the library that has the variable. */
static bool search_library(struct library *library, const struct mapping *code,
			   struct request_thread_record *place)
{
	int fd = code->inode ? maps_open(library->memory->pid, code) : -1;
	const struct text_segment *text = library->image.text.segments;
	GElf_Sym symbol;
	bool found;

	if (fd < 0)
		return false;
	if (image_open(&library->image, fd)) {
		close(fd);
		return false;
	}
	found = library->image.text.count &&
		elf_symbol(&library->image.file, SHT_DYNSYM, VARIABLE, &symbol) &&
		GELF_ST_TYPE(symbol.st_info) == STT_TLS;
	if (found) {
		library->bias = code->start - code->offset - (text->address - text->offset);
		*place = place_in_library(library);
	}
	image_close(&library->image);
	close(fd);
	return found;
}

static bool maps_have(const mapping_list *maps, const char *text)
{
	vec_for_each(maps, mapping)
		if (strstr(mapping->path, text))
			return true;
	return false;
}

void thread_record_locate(const struct memory *memory, struct request_thread_record *place)
{
	struct library library = { .memory = memory };
	mapping_list maps = { 0 };
	size_t opened = 0;

	if (!maps_read(memory->pid, MAPS_ALL, &maps) && maps_have(&maps, PROCESS_CONTEXT)) {
		library.libc = maps_have(&maps, "/ld-musl-") ? &musl : &glibc;
		vec_for_each(&maps, mapping)
			if (mapping->executable &&
			    (opened++ == FILES_MAX || search_library(&library, mapping, place)))
				break;
	}
	maps_release(&maps);
}
