/* The service and the version that a process declares in its environment. */
#pragma once

#include "runtime/runtime.h"

#define SERVICE_NAME_MAX 255

/* NAME=VALUE strings with a NUL after each, as in /proc/PID/environ. */
struct environment {
	const char *bytes;
	size_t size;
	const struct instance *instance; /* is asked where a title has wiped them; or NULL */
};

/* Sets LABEL_SERVICE and LABEL_VERSION, each only where it is declared. */
void environment_label(const struct environment *environment, struct labels *labels);

/*
 * Gives a new instance those labels, from its environment or from its parent. `record` is NULL for
 * one that was found in /proc, and `parent` for one whose parent is not followed.
 */
void instance_label_service(struct instance *instance, const struct raw_process *record,
			    const struct instance *parent);
