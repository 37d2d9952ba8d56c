/* Finds the source files of a profile, each in the file system of the process that ran it. */
#pragma once

#include "aggregate/profile.h"

struct source_files *source_files_new(void);

/* NULL is allowed. */
void source_files_free(struct source_files *files);

/* Keeps the process's file system at hand, also after it has exited. */
void source_files_add_process(struct source_files *files, const struct process *process);

/* Learns which process ran each path. One that was not added ran here, unless in a container. */
void source_files_index(struct source_files *files, const struct profile *profile);

/* As source_read(). A path that stands for different texts has none. */
char *source_files_read(void *files, const char *path, size_t *size);
