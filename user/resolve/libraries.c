#include "resolve/libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "binary/debug_file.h"
#include "binary/lines.h"
#include "binary/unwind.h"
#include "target/proc.h"

#define DELETED " (deleted)"

static bool is_vdso(const struct mapping *mapping)
{
	return !mapping->inode && !strcmp(mapping->path, "[vdso]");
}

bool library_is_mapped(const struct mapping *mapping)
{
	return mapping->inode || is_vdso(mapping);
}

const struct mapping *library_mapping_at(const mapping_list *maps, uint64_t address)
{
	vec_for_each(maps, mapping)
		if (address >= mapping->start && address < mapping->end)
			return mapping;
	return NULL;
}

/* Every process has the same one, and ours is one that no target can have written to. */
static int open_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd < 0)
		return -ENOENT;
	if (write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) > 0)
		return fd;
	close(fd);
	return -EIO;
}

int library_open_mapped(const struct libraries *libraries, int pid, const struct mapping *mapping,
			struct binary_key *key)
{
	int fd = is_vdso(mapping) ? open_vdso() : maps_open(pid, mapping), err;

	*key = (struct binary_key){ 0 };
	err = fd < 0 || is_vdso(mapping) ? 0 : binary_key_read(&libraries->keys, fd, key);
	if (err)
		close(fd);
	return err ?: fd;
}

/* A file that has been written over in place is no longer the one that was sampled. */
static bool open_unchanged(const struct library *library, struct image *image)
{
	struct binary_key now;

	if (library->key.size &&
	    (binary_key_read(NULL, library->fd, &now) || !binary_key_is_alike(&now, &library->key)))
		return false;
	return !image_open(image, library->fd);
}

static int open_beneath(const struct opener *opener, const char *path)
{
	return proc_open_regular(opener->root, path);
}

static void find_debug_files_in(struct library *library, const struct image *image,
				const char *path, int root, bool lines)
{
	struct opener opener = { open_beneath, root };
	struct image debug;

	if (root < 0)
		return;
	if (library->debug_fd < 0)
		library->debug_fd = debug_file_open(image, path, &opener);
	if (lines && library->shared_debug_fd < 0 &&
	    !image_open(&debug, library->debug_fd < 0 ? library->fd : library->debug_fd)) {
		library->shared_debug_fd = debug_file_open_shared(&debug, &opener);
		image_close(&debug);
	}
	close(root);
}

/* The target's own file system may be gone by the time that a name is wanted. */
static void find_debug_files(struct library *library, const struct image *image, int pid,
			     const char *path, bool lines)
{
	GElf_Shdr header;

	if (!lines && elf_section(&image->file, ".symtab", &header))
		return;
	find_debug_files_in(library, image, path, proc_open(pid, "root", O_PATH), lines);
	find_debug_files_in(library, image, path, open("/", O_PATH | O_CLOEXEC), lines);
}

static void find_interpreter(struct library *library, const struct image *image)
{
	struct address_range parts[EVAL_PARTS];
	uint64_t offset;

	library->interpreter = runtime_find_eval(image, parts);
	for (size_t at = 0; at < EVAL_PARTS; at++)
		if (image_offset(image, parts[at].start, &offset))
			library->eval[at] = (struct address_range){
				offset, offset + (parts[at].end - parts[at].start)
			};
}

static bool starts_as_elf(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static void describe(struct library *library, int pid, const char *path, bool lines)
{
	char *soname = NULL;
	struct image image;

	if (!image_open(&image, library->fd)) {
		library->text = image.text;
		library->build_id = image_build_id(&image);
		soname = image_soname(&image);
		find_interpreter(library, &image);
		find_debug_files(library, &image, pid, path, lines);
		image_close(&image);
	} else {
		library->state = starts_as_elf(library->fd) ? TABLE_DAMAGED : TABLE_GENERATED;
	}
	library->path = text_printable(path);
	library->name = text_printable(text_basename(soname ? soname : path));
	free(soname);
}

static uint64_t hash_key(const struct binary_key *key)
{
	return hash_bytes(key, sizeof(*key), 0);
}

struct library *libraries_add(struct libraries *libraries, int pid, const struct mapping *mapping,
			      int fd, const struct binary_key *key)
{
	struct library *library = xcalloc(1, sizeof(*library));
	char *path = xstrdup(mapping->path);

	libraries->last_id = libraries->last_id % LIBRARY_ID_MAX + 1;
	library->id = libraries->last_id;
	library->key = *key;
	library->fd = fd;
	library->debug_fd = library->shared_debug_fd = -1;
	if (text_ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	describe(library, pid, path, libraries->lines);
	free(path);
	table_insert(&libraries->by_key, hash_key(key), library);
	table_insert(&libraries->by_id, hash_number(library->id), library);
	return library;
}

static bool has_key(const void *item, const void *key)
{
	return !memcmp(&((const struct library *)item)->key, key, sizeof(struct binary_key));
}

struct library *libraries_find(const struct libraries *libraries, const struct binary_key *key)
{
	return table_find(&libraries->by_key, hash_key(key), has_key, key);
}

struct library *libraries_get(const struct libraries *libraries, uint32_t id)
{
	return table_find(&libraries->by_id, hash_number(id), NULL, NULL);
}

static void library_free(void *item)
{
	struct library *library = item;

	library_unload(library);
	close(library->fd);
	if (library->debug_fd >= 0)
		close(library->debug_fd);
	if (library->shared_debug_fd >= 0)
		close(library->shared_debug_fd);
	vec_release(&library->rows);
	free(library->name);
	free(library->path);
	free(library->build_id);
	free(library);
}

void libraries_release(struct libraries *libraries)
{
	table_release(&libraries->by_key, NULL);
	table_release(&libraries->by_id, library_free);
}

void library_read_rows(struct library *library)
{
	struct image image;

	if (library->rows.count || !open_unchanged(library, &image))
		return;
	if (!unwind_rows(&image, &library->rows))
		library->state = TABLE_DAMAGED;
	image_close(&image);
}

void library_load(struct library *library, bool lines)
{
	struct image image;

	library->loaded = true;
	if (!open_unchanged(library, &image))
		return;
	symbols_add(&library->symbols, &image);
	image_close(&image);
	if (library->debug_fd >= 0 && !image_open(&image, library->debug_fd)) {
		symbols_add(&library->symbols, &image);
		image_close(&image);
	}
	if (lines)
		library->lines = lines_open(library->debug_fd < 0 ? library->fd : library->debug_fd,
					    library->shared_debug_fd);
}

void library_unload(struct library *library)
{
	symbols_release(&library->symbols);
	lines_close(library->lines);
	library->lines = NULL;
	library->loaded = false;
}
