#include "resolve/filenames.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "target/proc.h"

#define DIRECTORIES_MAX 4096
#define PACKAGE_DEPTH_MAX 32

struct directory {
	size_t root_length; /* how much of its path lies above the outermost package */
};

static bool ends_in(const char *start, const char *end, const char *suffix)
{
	size_t length = strlen(suffix);

	return (size_t)(end - start) >= length && !memcmp(end - length, suffix, length);
}

/* Whether the path from `start` to `end` is a directory that every Python imports from. */
static bool is_standard_root(const char *start, const char *end)
{
	const char *name = end;

	if (ends_in(start, end, "/site-packages") || ends_in(start, end, "/dist-packages") ||
	    ends_in(start, end, ".zip") || ends_in(start, end, ".egg") ||
	    ends_in(start, end, ".pyz"))
		return true;
	while (name > start && name[-1] != '/')
		name--;
	return (ends_in(start, name, "/lib/") || ends_in(start, name, "/lib64/")) &&
	       (text_starts_with(name, "python3") || text_starts_with(name, "pypy3"));
}

static const char *after_standard_root(const char *path)
{
	for (const char *at = strrchr(path, '/'); at && at > path; at--)
		if (*at == '/' && is_standard_root(path, at))
			return at + 1;
	return NULL;
}

/* A process that has exited saw our own files, if it shared our mounts. */
static int root_open(const struct instance *instance)
{
	int fd = proc_open(instance->process.pid, "root", O_PATH | O_DIRECTORY);

	if (fd < 0 && instance->mount_namespace == proc_namespace(getpid(), "mnt"))
		fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd;
}

static bool is_package(int root, const char *path, size_t length)
{
	char marker[PATH_MAX];
	int fd;

	if (snprintf(marker, sizeof(marker), "%.*s__init__.py", (int)length, path) >=
	    (int)sizeof(marker))
		return false;
	fd = proc_open_beneath(root, marker);
	return fd >= 0 && !close(fd);
}

/* The outermost directory with an __init__.py; one without may lie between two that have one. */
static size_t find_root_length(int root, const char *path, size_t length)
{
	size_t root_length = length;

	for (int depth = 0, gap = 0; length > 1 && depth < PACKAGE_DEPTH_MAX && gap < 3; depth++) {
		bool package = is_package(root, path, length);

		length = (const char *)memrchr(path, '/', length - 1) - path + 1;
		gap = package ? 0 : gap + 1;
		if (package)
			root_length = length;
	}
	return root_length;
}

/* Whether each directory in `path`, which ends in a slash, could be named in an import. */
static bool is_importable(const char *path, size_t length)
{
	for (size_t at = 0; at < length; at++)
		if (!isalnum((unsigned char)path[at]) && !(path[at] & 0x80) &&
		    !strchr("_/", path[at]))
			return false;
	return true;
}

/* The length of `root` and a slash, if `path` lies below it; else 0. */
static size_t length_below(const char *root, const char *path)
{
	size_t length = strlen(root);

	while (length && root[length - 1] == '/')
		length--;
	return *root == '/' && !strncmp(root, path, length) && path[length] == '/' ? length + 1 : 0;
}

/*
 * A namespace package has no __init__.py, so only sys.path tells that the import root lies higher
 * than `root_length`. It is never taken to lie lower: then the names of ordinary packages are the
 * same whether or not the process lived long enough to be asked.
 */
static size_t raise_to_import_root(const struct instance *instance, const char *path,
				   size_t root_length)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	char link[32], directory[PATH_MAX] = "";
	path_list roots = { 0 };
	size_t best = 0;

	if (ops->import_roots)
		ops->import_roots(instance, &roots);
	snprintf(link, sizeof(link), "/proc/%d/cwd", instance->process.pid);
	if (readlink(link, directory, sizeof(directory) - 1) < 0)
		*directory = '\0';
	vec_for_each(&roots, root) {
		size_t length =
			length_below(**root && strcmp(*root, ".") ? *root : directory, path);

		if (length > best && length <= root_length &&
		    is_importable(path + length, root_length - length))
			best = length;
		free(*root);
	}
	vec_release(&roots);
	return best ?: root_length;
}

const char *filenames_shorten(struct filenames *filenames, const struct instance *instance,
			      const char *path)
{
	const char *shortened = after_standard_root(path);
	size_t length = text_basename(path) - path;
	uint64_t hash = hash_bytes(path, length, instance->mount_namespace);
	struct directory *directory;
	int root;

	if (shortened)
		return shortened;
	if (*path != '/')
		return text_starts_with(path, "./") ? path + 2 : path;

	directory = table_find(&filenames->directories, hash, NULL, NULL);
	if (!directory) {
		root = root_open(instance);
		if (root < 0)
			return path + length;
		if (filenames->directories.count == DIRECTORIES_MAX)
			filenames_release(filenames);
		directory = xmalloc(sizeof(*directory));
		directory->root_length =
			raise_to_import_root(instance, path, find_root_length(root, path, length));
		table_insert(&filenames->directories, hash, directory);
		close(root);
	}
	return path + MIN(directory->root_length, length);
}

void filenames_release(struct filenames *filenames)
{
	table_release(&filenames->directories, free);
}
