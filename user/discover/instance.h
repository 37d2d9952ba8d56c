/* Describes a Python process, whether we found it in /proc or the kernel announced it. */
#pragma once

#include "discover/discovery.h"

/* The process may turn out to have a problem, although its interpreter has none. */
struct instance *instance_from_finding(int pid, const struct finding *finding);

/* `parent` is NULL where that is not followed. */
struct instance *instance_from_record(const struct raw_process *record,
				      const struct instance *parent,
				      const struct interpreter *interpreter);

/* Its threads must have been released. */
void instance_free(struct instance *instance);

/* The script or module in NUL-separated arguments, or else the first of them, for free().
 * That may be a title, so it is only for showing on this host. */
char *arguments_name(const char *arguments, size_t size);

/* The same arguments with spaces between them, printable, for free(). */
char *arguments_join(const char *arguments, size_t size);
