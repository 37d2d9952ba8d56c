/* A PyPy process in a buffer, with a shadow stack and a codemap, and a walk over it. */
#pragma once

#include "bpf/walk/runtime.h"
#include "resolve/resolver.h"

#define FAKE_PYPY_BASE 0x20000000
#define FAKE_PYPY_SIZE (1 << 20)
#define FAKE_PYPY_HANDLES 512
#define FAKE_PYPY_FUNCTIONS 26

/* Where a call of machine code returns to, and where its guards end, from its start. */
#define FAKE_CALL_RETURN 40
#define FAKE_HELPER_RETURN 119
#define FAKE_CALL_END 191

/* It has one thread, and the functions "a" to "z". */
struct fake_pypy {
	struct host_walk host;
	struct interpreter interpreter;
	struct instance instance;
	struct resolver *resolver;
	const struct pypy_layout *layout;

	uint64_t thread, context, handles, codes[FAKE_PYPY_FUNCTIONS];
	uint64_t next_free;
	size_t reads;
	enum loss loss; /* of the last walk */
	char text[4 * WORDS_MAX];
	uint8_t bytes[FAKE_PYPY_SIZE];
};

/* A function's part of a block. Those of a block come in preorder, and end with a zeroed one. */
struct fake_span {
	char name; /* '-' for a loop of the runtime's own */
	uint32_t depth, start, stop;
};

#define fake_spans(...) ((const struct fake_span[]){ __VA_ARGS__, { 0 } })

struct fake_pypy *fake_pypy_new(void);
void fake_pypy_free(struct fake_pypy *fake);

uint64_t fake_pypy_allocate(struct fake_pypy *fake, size_t size);
uint64_t fake_pypy_get(struct fake_pypy *fake, uint64_t address);
void fake_pypy_put(struct fake_pypy *fake, uint64_t address, uint64_t value);

static inline uint64_t fake_pypy_id(char name)
{
	return name == '-' ? 0 : (uint64_t)PYPY_ID_STEP * name;
}

/* Makes a code object and lists it at `index`. Its instruction at offset 2 N is on line N + 1. */
uint64_t fake_pypy_code(struct fake_pypy *fake, const char *name, uint64_t id, size_t index);

/* Links machine code into the lowest `levels` of the codemap. Returns its address. */
uint64_t fake_pypy_block(struct fake_pypy *fake, uint32_t size, int levels,
			 const struct fake_span *spans);

/* The machine code that calls the interpreter for a function that has none. */
uint64_t fake_pypy_stub(struct fake_pypy *fake, char name);

/* These write instructions: those that end a block which returns, and a call of machine code. */
void fake_pypy_write_return(struct fake_pypy *fake, uint64_t address);
void fake_pypy_write_call(struct fake_pypy *fake, uint64_t address, uint64_t target, bool raised);

/* Pushes an entry and a frame that is on `line`. Returns the entry. */
uint64_t fake_pypy_interpret(struct fake_pypy *fake, char name, uint32_t line);

/* Pushes the entry of machine code that runs at `address`, or whose call returns there. */
void fake_pypy_run(struct fake_pypy *fake, uint64_t address);
void fake_pypy_call_from(struct fake_pypy *fake, uint64_t address);

/* Pushes what stands in for a frame that machine code has made. */
void fake_pypy_hide_frame(struct fake_pypy *fake);

/* Empties the thread's stack. */
void fake_pypy_unwind(struct fake_pypy *fake);

/* Root first: "a:3 b/j c/i [unknown]". It lasts until the next call, and is "" if dropped. */
const char *fake_pypy_walk(struct fake_pypy *fake);
