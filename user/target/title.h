/*
 * Names for a process and its threads that do not come from a title. setproctitle writes any text
 * over the arguments and over the thread's comm, and Celery's holds the URL of its broker.
 */
#pragma once

#include "base/util.h"

/* Whether a file's name is that of an interpreter: python3, python3.13t, pypy3.9-c. */
bool program_is_interpreter(const char *name);

/* The script or module in NUL-separated arguments, printable and for free(); or NULL. */
char *arguments_script(const char *arguments, size_t size);

/* Whether these cannot be the arguments that an interpreter was started with. */
bool arguments_are_title(const char *arguments, size_t size);

/* The path that was given to execve(), which no title overwrites. It is "" where that fails. */
void proc_exec_path(int pid, char *path, size_t size);

/* The comm of one of the process's threads, or `program` where that may be a title. For free(). */
char *comm_without_title(int pid, const char *comm, const char *program);

/* The same for the comm that a thread has now, or NULL if it has ended. */
char *proc_thread_name(int pid, int tid, const char *program);
