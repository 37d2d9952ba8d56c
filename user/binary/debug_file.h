/* Finds the separate file that has the symbols and the DWARF of a stripped one. */
#pragma once

#include "binary/image.h"

/* Opens a regular file of some file system for reading, or returns a negative errno. */
struct opener {
	int (*open)(const struct opener *opener, const char *path);
	int root;
};

/* By its build id, or else by its debug link from beside `path`. Returns a descriptor or -1. */
int debug_file_open(const struct image *image, const char *path, const struct opener *opener);

/* The file in which dwz has put the DWARF that this one shares with others, or -1. */
int debug_file_open_shared(const struct image *image, const struct opener *opener);
