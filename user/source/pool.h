/*
 * Finds the Python line that a thread without Python works for, in one process.
 *
 * A native thread works for the one Python thread that is inside a call to a library in which the
 * native thread has been seen. With no such thread, or several, it works for none that we know.
 */
#pragma once

#include "bpf/abi.h"
#include "model/sample.h"
#include "target/maps.h"

/* `program` names the threads whose own name may come from a title. */
struct pool *pool_new(int pid, const char *program);
void pool_free(struct pool *pool);

/* All of the process's mappings, again whenever it has mapped more code. */
void pool_set_maps(struct pool *pool, const mapping_list *maps, uint64_t anchor);

/*
 * Takes the process's records in the order of the ring. The sample of a native thread gets the
 * stack to show, which lasts until the next call.
 */
void pool_take(struct pool *pool, const struct raw_sample *raw, struct stack *stack);
