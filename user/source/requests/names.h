/* Gives requests their names, of which there is a bounded number. */
#pragma once

#include "aggregate/serial_cache.h"
#include "base/table.h"
#include "model/sample.h"
#include "runtime/requests.h"

/* Past these, a new name is "(other)". Any client can make up paths, so those have their own. */
#define NAMES_MAX 2048
#define PATH_NAMES_MAX 256

struct request_name {
	struct frame *marker; /* [request NAME] */
	char text[];
};

/* All zeroes is an empty one. A name lasts as long as it does. */
struct request_names {
	struct table by_text, labels;
	struct serial_cache label_hashes;
	size_t paths;
};

void request_names_release(struct request_names *names);

/* That of a job or a function. */
const struct request_name *request_name_plain(struct request_names *names, const char *text);

/* The method and the route's template. */
const struct request_name *request_name_of_route(struct request_names *names, const char *method,
						 const char *route);

/* The method and the path, with each segment that looks like an id as "*". NULL hides the path. */
const struct request_name *request_name_of_path(struct request_names *names, const char *method,
						const char *path);

/* The labels with the name added. They last until the next call. */
struct labels *request_name_labels(struct request_names *names, const struct request_name *name,
				   struct labels *labels);

/* The first of the templates that the path fits, or NULL. Variables are <kind:name> or {name:kind}.
 */
const char *routes_match(const name_list *routes, const char *path);
