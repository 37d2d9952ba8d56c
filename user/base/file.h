/* A file that appears whole or not at all. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct file;

/*
 * Fails now if `path` cannot be written, but leaves no trace until file_commit(), even if the
 * process is killed. Links are followed as by path_locate(). "-" is stdout; that, devices and pipes
 * are written as it goes. Under sudo the file belongs to the user who called sudo.
 */
struct file *file_create(const char *path, struct error *error);

/* The same in a directory that is open, wherever `path` now leads. It replaces even a link. */
struct file *file_create_in(int directory, const char *path, struct error *error);

FILE *file_stream(const struct file *file);

/* Puts it in place of any older one, unless a write has failed. It is freed either way. */
int file_commit(struct file *file, struct error *error);

/* For what is read while it grows: puts it in place empty, frees it, and returns it for fclose().
 */
FILE *file_begin_log(struct file *file, struct error *error);

/* Frees it and leaves any older one as it was. NULL is allowed. */
void file_discard(struct file *file);
