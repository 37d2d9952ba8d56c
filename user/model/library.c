#include "model/library.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Folded text has no whole paths, so there the standard library is known by its names. */
static const char standard_names[] =
	" _collections_abc _strptime _weakrefset abc argparse ast asyncio base64 bisect calendar"
	" codecs collections concurrent configparser contextlib copy copyreg csv ctypes dataclasses"
	" datetime decimal difflib email encodings enum fnmatch fractions functools genericpath glob"
	" gzip hashlib heapq hmac html http importlib inspect ipaddress json linecache logging"
	" multiprocessing os pathlib pickle pkgutil posixpath pprint queue random re runpy selectors"
	" shutil socket socketserver sqlite3 ssl statistics string subprocess tarfile tempfile"
	" textwrap threading tokenize traceback typing unittest urllib uuid warnings weakref wsgiref"
	" xml zipfile ";

enum root {
	ROOT_NONE,
	ROOT_STANDARD,
	ROOT_PACKAGES,
};

static const char *after(const char *text, const char *prefix)
{
	return text && text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* What follows lib/python3.13t/ or the like at the start of `path`, or NULL. */
static const char *after_standard_root(const char *path)
{
	const char *name = after(path, "lib/") ?: after(path, "lib64/");
	const char *version = after(name, "python") ?: after(name, "pypy");

	if (!version)
		return after(path, "lib_pypy/");
	version += strspn(version, "0123456789.t");
	return after(version, "/") ?: after(version, "zip/");
}

/* Finds the innermost directory that things are installed in, and moves `path` past it. */
static enum root skip_root(const char **path)
{
	enum root root = ROOT_NONE;

	for (const char *at = *path; at; at = after(strchr(at, '/'), "/")) {
		const char *package = after(at, "site-packages/") ?: after(at, "dist-packages/");
		const char *rest = package ?: after_standard_root(at);

		if (rest) {
			root = package ? ROOT_PACKAGES : ROOT_STANDARD;
			*path = rest;
		}
	}
	return root;
}

static const char *whole_path(const struct frame *frame)
{
	return frame->path ?: frame->file ?: "";
}

const char *frame_package(const struct frame *frame, char name[static PACKAGE_NAME_SIZE])
{
	const char *file = frame->file ?: whole_path(frame), *frozen = after(file, "<frozen ");
	size_t length;

	if (frozen || (*file == '<' && strstr(file, " generated"))) {
		file = frozen ?: file + 1;
		length = strcspn(file, ". >");
	} else {
		skip_root(&file);
		length = strcspn(file, "/");
		length -= !file[length] && text_ends_with(file, ".py") ? strlen(".py") : 0;
	}
	snprintf(name, PACKAGE_NAME_SIZE, "%.*s", (int)length, file);
	return name;
}

bool frame_in_standard_library(const struct frame *frame)
{
	char package[PACKAGE_NAME_SIZE], word[PACKAGE_NAME_SIZE + 2];
	const char *path = whole_path(frame);
	enum root root = skip_root(&path);

	if (root || after(path, "<frozen "))
		return root != ROOT_PACKAGES;
	snprintf(word, sizeof(word), " %s ", frame_package(frame, package));
	return *path != '/' && strstr(standard_names, word);
}

bool frame_in_library(const struct frame *frame)
{
	const char *path = whole_path(frame);

	if (frame->origin)
		return frame->origin == ORIGIN_LIBRARY;
	if (*path == '<' && (strstr(path, " generated") || after(path, "<decorator-gen-")))
		return true;
	return skip_root(&path) || frame_in_standard_library(frame);
}
