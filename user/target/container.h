/* Containers, pods and systemd units, as the paths of their cgroups give them away. */
#pragma once

#include "base/error.h"

#define CONTAINER_ID_LENGTH 64
#define CONTAINER_SHORT_ID_LENGTH 12

/* Each is "" where the path names none. Where they nest, it is the innermost. */
struct placement {
	char container[CONTAINER_ID_LENGTH + 1];
	char pod[37];	/* its Kubernetes uid, with dashes */
	char unit[256]; /* a service, or a scope that is not a container's */
};

/* `cgroup` is a path in the v2 hierarchy, or NULL. */
void placement_of_cgroup(const char *cgroup, struct placement *placement);

/* A pod's name less what its controller has added, for free(): checkout, for checkout-0. */
char *workload_of_pod(const char *pod);

/* A unit's name as a service's, for free(); or NULL where it holds whatever someone has started. */
char *service_of_unit(const char *unit);

/*
 * These search the hierarchy mounted at `root`, and give a path in the file system, for free().
 * A unit without a suffix is a service. More than one match is an error that lists them.
 */
char *container_find(const char *root, const char *id_prefix, struct error *error);
char *unit_find(const char *root, const char *name, struct error *error);
