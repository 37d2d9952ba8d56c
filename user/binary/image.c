#include "binary/image.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/cursor.h"

#define SEGMENTS_MAX 64
#define NOTES_MAX 1024
#define DYNAMIC_MAX 256
#define SONAME_MAX 256

static bool segment_at(const struct image *image, int index, GElf_Phdr *segment)
{
	return index < SEGMENTS_MAX && gelf_getphdr(image->file.elf, index, segment);
}

int image_open(struct image *image, int fd)
{
	struct text_map *text = &image->text;
	struct stat status;
	GElf_Phdr segment;

	*image = (struct image){ 0 };
	if (fstat(fd, &status) || elf_open(&image->file, fd))
		return -ENOEXEC;
	if (!elf_is_native(&image->file)) {
		image_close(image);
		return -ENOEXEC;
	}
	image->size = status.st_size;
	for (int i = 0; segment_at(image, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		image->truncated |= segment.p_offset + segment.p_filesz > image->size;
		if (segment.p_flags & PF_X && text->count < IMAGE_TEXTS_MAX)
			text->segments[text->count++] =
				(struct text_segment){ segment.p_vaddr, segment.p_offset,
						       segment.p_filesz };
	}
	return 0;
}

void image_close(struct image *image)
{
	elf_close(&image->file);
}

bool image_segment(const struct image *image, uint32_t type, GElf_Phdr *segment)
{
	for (int i = 0; segment_at(image, i, segment); i++)
		if (segment->p_type == type)
			return true;
	return false;
}

bool image_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < image->text.count; i++) {
		const struct text_segment *segment = &image->text.segments[i];

		*offset = address - segment->address + segment->offset;
		if (address - segment->address < segment->size)
			return true;
	}
	return false;
}

bool text_address(const struct text_map *text, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < text->count; i++) {
		const struct text_segment *segment = &text->segments[i];

		*address = offset - segment->offset + segment->address;
		if (offset - segment->offset < segment->size)
			return true;
	}
	return false;
}

static char *find_build_id(struct cursor notes)
{
	while (cursor_more(&notes)) {
		uint64_t name_size = cursor_fixed(&notes, 4), size = cursor_fixed(&notes, 4);
		uint64_t type = cursor_fixed(&notes, 4);
		struct cursor name = cursor_take(&notes, roundup(name_size, 4));
		struct cursor id = cursor_take(&notes, roundup(size, 4));
		char *text;

		if (notes.broken || type != NT_GNU_BUILD_ID || name_size != 4 ||
		    memcmp(name.at, "GNU", 4) || size < 2 || size > BUILD_ID_MAX)
			continue;
		text = xmalloc(2 * size + 1);
		for (size_t i = 0; i < size; i++)
			sprintf(text + 2 * i, "%02x", id.at[i]);
		return text;
	}
	return NULL;
}

static char *build_id_at(const struct image *image, uint64_t offset, uint64_t size)
{
	uint8_t notes[NOTES_MAX];
	ssize_t got = pread(image->file.fd, notes, MIN(size, sizeof(notes)), offset);

	return find_build_id((struct cursor){ notes, notes + MAX(got, 0), false });
}

/* The segments of a debug file are those of the original, so its sections come first. */
char *image_build_id(const struct image *image)
{
	GElf_Shdr section;
	GElf_Phdr segment;
	char *id = NULL;

	if (elf_section(&image->file, ".note.gnu.build-id", &section))
		id = build_id_at(image, section.sh_offset, section.sh_size);
	for (int i = 0; !id && segment_at(image, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			id = build_id_at(image, segment.p_offset, segment.p_filesz);
	return id;
}

char *image_soname(const struct image *image)
{
	Elf64_Dyn entries[DYNAMIC_MAX];
	uint64_t strings = 0, name = 0;
	char text[SONAME_MAX] = "";
	GElf_Phdr segment;
	size_t count;

	if (!image_segment(image, PT_DYNAMIC, &segment))
		return NULL;
	count = elf_read(&image->file, segment.p_vaddr, entries, sizeof(entries)) /
		sizeof(entries[0]);
	for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
		if (entries[i].d_tag == DT_STRTAB)
			strings = entries[i].d_un.d_ptr;
		else if (entries[i].d_tag == DT_SONAME)
			name = entries[i].d_un.d_val;
	}
	if (strings && name)
		elf_read(&image->file, strings + name, text, sizeof(text) - 1);
	return text[0] ? xstrdup(text) : NULL;
}

void *image_read_section(const struct image *image, const GElf_Shdr *header, size_t limit)
{
	char *bytes;

	if (header->sh_type == SHT_NOBITS || header->sh_flags & SHF_COMPRESSED ||
	    header->sh_size > MIN(limit, image->size))
		return NULL;
	bytes = xmalloc(header->sh_size + 1);
	bytes[header->sh_size] = '\0';
	if (pread(image->file.fd, bytes, header->sh_size, header->sh_offset) ==
	    (ssize_t)header->sh_size)
		return bytes;
	free(bytes);
	return NULL;
}
