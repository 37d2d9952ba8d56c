/* Whose a sample is: a small set of keys, each with a text or a number. */
#pragma once

#include "base/vec.h"
#include "model/frame.h"

#define LABEL_PID "pid"			/* number */
#define LABEL_TID "tid"			/* number */
#define LABEL_COMMAND "command"		/* the process's name: its script, where it runs one */
#define LABEL_THREAD "thread"		/* the thread's name */
#define LABEL_INTERPRETER "interpreter" /* number; absent for the main interpreter */
#define LABEL_REQUEST "request"		/* its name */
#define LABEL_APP_PACKAGE "app_package" /* the one that a server was told to run */
#define LABEL_IDLE "thread_idle"	/* 1, in a profile; absent where the thread had work */
/* A file has these two, in hexadecimal. A profile holds them as links, apart from its labels. */
#define LABEL_TRACE_ID "trace_id"
#define LABEL_SPAN_ID "span_id"
/* The agent adds these. */
#define LABEL_SERVICE "service"
#define LABEL_VERSION "version" /* of the service */
#define LABEL_HOST "host"
#define LABEL_EXECUTABLE "executable"
#define LABEL_RUNTIME "runtime"
#define LABEL_RUNTIME_VERSION "runtime_version"
#define LABEL_CONTAINER "container"
#define LABEL_UNIT "unit"
#define LABEL_POD "pod"
#define LABEL_POD_UID "pod_uid"
#define LABEL_NAMESPACE "namespace"

#define LABEL_REPLICA_MAX 256

struct label {
	char *key;
	char *text; /* NULL for a number */
	int64_t number;
};

/* Sorted by key. It owns its strings, and all zeroes is an empty set. */
struct labels {
	VEC(struct label) list;
	serial_t serial;
};

void labels_set_text(struct labels *labels, const char *key, const char *text);
void labels_set_number(struct labels *labels, const char *key, int64_t number);
void labels_set_all(struct labels *labels, const struct labels *from);
void labels_remove(struct labels *labels, const char *key);
const struct label *labels_find(const struct labels *labels, const char *key);
void labels_release(struct labels *labels);

/* The name of this replica of its service, which selects it too: its pod, or worker@1; or "". */
const char *labels_replica(const struct labels *labels, char buffer[static LABEL_REPLICA_MAX]);

bool labels_equal(const struct labels *one, const struct labels *other);
uint64_t labels_hash(const struct labels *labels);

/* "unknown" where they name none. */
const char *labels_service(const struct labels *labels);
