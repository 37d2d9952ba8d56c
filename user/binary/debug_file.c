#include "binary/debug_file.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define CHECKSUM_MAX (1 << 30)

static bool has_build_id(int fd, const char *wanted)
{
	struct image image;
	bool same;
	char *id;

	if (image_open(&image, fd))
		return false;
	id = image_build_id(&image);
	same = id && !strcmp(id, wanted);
	free(id);
	image_close(&image);
	return same;
}

static bool has_checksum(int fd, uint32_t wanted)
{
	unsigned char buffer[1 << 16];
	uint32_t sum = 0;
	ssize_t got;

	for (off_t at = 0; at < CHECKSUM_MAX; at += got) {
		got = pread(fd, buffer, sizeof(buffer), at);
		if (got <= 0)
			return !got && sum == wanted;
		sum = crc32(sum, buffer, got);
	}
	return false;
}

/* Frees `path`. A file left from another build would lend wrong names, so each is checked. */
static int open_matching(const struct opener *opener, char *path, const char *id, uint32_t sum)
{
	int fd = opener->open(opener, path);

	free(path);
	if (fd < 0)
		return -1;
	if (id ? has_build_id(fd, id) : has_checksum(fd, sum))
		return fd;
	close(fd);
	return -1;
}

static int open_by_build_id(const struct opener *opener, const char *id)
{
	return open_matching(opener, xasprintf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2),
			     id, 0);
}

/* The section has a name, padded to four bytes, and a checksum. */
static int open_by_link(const struct image *image, const char *path, const char *id,
			const struct opener *opener)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_ROOT, "" } };
	int directory = text_basename(path) - path, fd = -1;
	GElf_Shdr header;
	char *name = NULL;
	uint32_t sum;

	if (elf_section(&image->file, ".gnu_debuglink", &header) && header.sh_size >= 8)
		name = image_read_section(image, &header, NAME_MAX + 8);
	if (!name)
		return -1;
	memcpy(&sum, name + header.sh_size - sizeof(sum), sizeof(sum));
	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(places) && !strchr(name, '/'); i++)
		fd = open_matching(
			opener,
			xasprintf("%s%.*s%s%s", places[i][0], directory, path, places[i][1], name),
			id, sum);
	free(name);
	return fd;
}

int debug_file_open(const struct image *image, const char *path, const struct opener *opener)
{
	char *id = image_build_id(image);
	int fd = id ? open_by_build_id(opener, id) : -1;

	if (fd < 0)
		fd = open_by_link(image, path, id, opener);
	free(id);
	return fd;
}

/* The section has a path, and after its NUL a build id. */
int debug_file_open_shared(const struct image *image, const struct opener *opener)
{
	char id[2 * BUILD_ID_MAX + 1], *link = NULL;
	size_t start, size;
	GElf_Shdr header;
	int fd = -1;

	if (elf_section(&image->file, ".gnu_debugaltlink", &header))
		link = image_read_section(image, &header, PATH_MAX);
	if (!link)
		return -1;
	start = strlen(link) + 1;
	size = header.sh_size - start;
	if (size >= 2 && size <= BUILD_ID_MAX) {
		for (size_t i = 0; i < size; i++)
			sprintf(id + 2 * i, "%02x", (uint8_t)link[start + i]);
		fd = open_by_build_id(opener, id);
		if (fd < 0 && text_starts_with(link, DEBUG_ROOT "/"))
			fd = open_matching(opener, xstrdup(link), id, 0);
	}
	free(link);
	return fd;
}
