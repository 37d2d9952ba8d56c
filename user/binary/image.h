/* An ELF file as the loader sees it: where its code lies, and what it calls itself. */
#pragma once

#include "binary/elf.h"

#define IMAGE_TEXTS_MAX 8
#define BUILD_ID_MAX 64 /* bytes */

/* Its executable segments, which outlast the open file. */
struct text_map {
	size_t count;
	struct text_segment {
		uint64_t address, offset, size;
	} segments[IMAGE_TEXTS_MAX];
};

struct image {
	struct elf_file file;
	uint64_t size;
	bool truncated; /* a segment reaches past the end of the file */
	struct text_map text;
};

/* Fails with -ENOEXEC unless it is for this machine. The descriptor is only borrowed. */
int image_open(struct image *image, int fd);
void image_close(struct image *image);

/* The first segment of a type. */
bool image_segment(const struct image *image, uint32_t type, GElf_Phdr *segment);

/* Between the link-time address of a piece of code and its offset in the file. */
bool image_offset(const struct image *image, uint64_t address, uint64_t *offset);
bool text_address(const struct text_map *text, uint64_t offset, uint64_t *address);

/* For free(), or NULL. The build id is in hexadecimal; the name is not yet printable. */
char *image_build_id(const struct image *image);
char *image_soname(const struct image *image);

/* The bytes of a section with a NUL after them, for free(); NULL if absent or above `limit`. */
void *image_read_section(const struct image *image, const GElf_Shdr *header, size_t limit);
