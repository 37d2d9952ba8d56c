/* A CPython process in a buffer, laid out as any release would have it, and a walk over it. */
#pragma once

#include "bpf/walk/runtime.h"
#include "resolve/resolver.h"
#include "runtime/cpython/build.h"

#define FAKE_BASE 0x10000000
#define FAKE_SIZE (2 << 20)
#define FAKE_RELEASES 11
#define FAKE_COMPACT_ASCII (1 | 8 | 16) /* the state of a str */

extern const struct cpython_release fake_releases[FAKE_RELEASES];

struct fake_python {
	struct host_walk host;
	struct interpreter interpreter;
	struct instance instance;
	struct resolver *resolver;
	const struct cpython_layout *layout;
	size_t reads, described; /* by the last walk */
	uint64_t time_ns;	 /* of the next */
	uint32_t tid;		 /* likewise; that of the main thread is 0 */

	uint64_t interpreter_state, next_free;
	uint32_t next_version;
	uint8_t bytes[FAKE_SIZE];
};

struct fake_thread {
	uint64_t id, state, leaf, chunk, top;
};

struct fake_python *fake_python_new(struct cpython_release release);
void fake_python_free(struct fake_python *fake);

/* Adds the debug offsets of the GIL and the collector, to the build and to its memory. */
void fake_export_latency(struct fake_python *fake);

/* Adds those of objects, to the build. */
void fake_export_objects(struct fake_python *fake);

void fake_put(struct fake_python *fake, uint64_t address, uint64_t value, size_t size);

/* A code object that starts on `line`, and whose every instruction is on the next. */
uint64_t fake_code(struct fake_python *fake, const char *name, uint32_t line);

/* Frees a code object and makes another in its place, its strings at the same addresses too. */
void fake_code_replace(struct fake_python *fake, uint64_t code, const char *name);

/* Puts a thread at the head of the list. */
struct fake_thread fake_thread(struct fake_python *fake);

/* Pushes a frame and returns its address. */
uint64_t fake_call(struct fake_python *fake, struct fake_thread *thread, uint64_t code,
		   bool from_c);

/* Walks and resolves. The sample has no frames if it was dropped. */
enum loss fake_walk(struct fake_python *fake, uint64_t thread_id, struct sample *sample);
