/* Finds the interpreter in a process, by the contents of the files that it has mapped. */
#pragma once

#include "binary/key.h"
#include "runtime/runtime.h"

/* What is learned on the way, for the kernel to know the next process by. Any may be NULL. */
struct discovery_hooks {
	void *context;
	void (*layout)(void *context, uint32_t id,
		       const struct layout *layout); /* NULL: forgotten */
	void (*binary)(void *context, const struct binary_key *key, const struct binary *binary);

	/* When there is no more room, the interpreters for which this is false are forgotten. */
	bool (*is_in_use)(void *context, const struct interpreter *interpreter);

	struct key_source keys;
};

struct finding {
	const struct interpreter *interpreter; /* lives as long as it is in use */
	uint32_t layout;		       /* its id, or LAYOUT_REFUSED */
	uint64_t anchor;
	uint64_t stack; /* see proc_stat */
	bool unsure;	/* as in struct process_state */
};

struct discovery *discovery_new(const struct discovery_hooks *hooks);
void discovery_free(struct discovery *discovery);

/* Until the next call, a file is looked at once however many processes have mapped it. */
void discovery_begin_round(struct discovery *discovery);

/*
 * Returns 0 with a finding; -ENOENT if the process runs no Python; -ESRCH if it is gone or a
 * zombie; -EAGAIN if it exec'd meanwhile; or another errno if it may not be looked at.
 */
int discovery_inspect(struct discovery *discovery, int pid, struct finding *finding);

/* Whether the process is still the one that gave this finding. */
bool finding_holds(const struct finding *finding, int pid);

/* NULL if it has been forgotten. */
const struct interpreter *discovery_interpreter(const struct discovery *discovery, uint32_t layout);

/* Judges by the last part of a path: "python3", "libpython3.12.so.1.0 (deleted)", "pypy3". */
bool name_suggests_python(const char *path);
