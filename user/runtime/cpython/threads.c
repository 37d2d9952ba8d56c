#include "runtime/cpython/threads.h"

#include <limits.h>

#include "runtime/cpython/object.h"

#define NAME_CHARACTERS_MAX 256
#define INTERPRETERS_ASKED 16
#define ROOTS_MAX 1024

/* The search for threading._active takes a read for each module, so its outcome is kept. */
static uint64_t active_threads(const struct cpython_heap *heap, uint64_t interpreter,
			       struct thread_registry *memo)
{
	uint64_t modules = cpython_modules(heap, interpreter), threading;
	uint64_t count = cpython_word(heap, modules + heap->layout.object_body);

	if (memo->owner == interpreter && memo->version == count)
		return memo->address;
	threading = cpython_lookup(heap, modules, "threading");
	*memo = (struct thread_registry){
		.owner = interpreter,
		.version = count,
		.address = cpython_attribute(heap, threading, "_active"),
	};
	/* It is in the middle of being imported. */
	if (threading && !memo->address)
		memo->owner = 0;
	return memo->address;
}

static bool is_main_thread(const struct cpython_heap *heap, uint64_t thread_id)
{
	const struct instance *instance = heap->instance;
	uint64_t head =
		instance->anchor + instance->interpreter->layout.cpython.runtime_interpreters;

	return cpython_word(heap, head + heap->layout.main_thread_after_head) == thread_id;
}

char *cpython_thread_name(struct instance *instance, uint64_t thread_id)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	address_list interpreters = { 0 };
	char *name = NULL;

	cpython_interpreters(&heap, &interpreters);
	for (size_t at = 0; !name && at < MIN(interpreters.count, INTERPRETERS_ASKED); at++) {
		struct thread_registry unkept = { 0 };
		uint64_t active = active_threads(&heap, interpreters.items[at],
						 at ? &unkept : &instance->thread_registry);
		uint64_t thread = cpython_lookup_int(&heap, active, thread_id);

		name = cpython_text(&heap, cpython_attribute(&heap, thread, "_name"),
				    NAME_CHARACTERS_MAX);
	}
	vec_release(&interpreters);
	return !name && is_main_thread(&heap, thread_id) ? xstrdup("MainThread") : name;
}

/*
 * A state that is freed while the list is followed can end it early, and lose the older threads.
 * That does not happen at the same place twice.
 */
static int list_whole(const struct cpython_heap *heap, uint64_t interpreter, thread_list *states)
{
	thread_list again = { 0 };
	int err = cpython_threads(heap, interpreter, states);

	err = err ?: cpython_threads(heap, interpreter, &again);
	if (!err && again.count &&
	    (!states->count ||
	     again.items[again.count - 1].state != states->items[states->count - 1].state))
		err = -EAGAIN;
	vec_release(&again);
	return err;
}

int cpython_list_threads(const struct instance *instance, runtime_thread_list *threads)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	address_list interpreters = { 0 };
	thread_list states = { 0 };
	int err = 0;

	cpython_interpreters(&heap, &interpreters);
	for (size_t at = 0; !err && at < interpreters.count; at++)
		err = list_whole(&heap, interpreters.items[at], &states);
	vec_for_each(&states, state)
		vec_push(threads, (struct runtime_thread){ state->state, state->id });
	vec_release(&states);
	vec_release(&interpreters);
	return err;
}

void cpython_import_roots(const struct instance *instance, path_list *roots)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	address_list interpreters = { 0 }, entries = { 0 };

	cpython_interpreters(&heap, &interpreters);
	if (interpreters.count)
		cpython_items(&heap, cpython_sys(&heap, interpreters.items[0], "path"), ROOTS_MAX,
			      &entries);
	vec_for_each(&entries, entry) {
		char *path = cpython_text(&heap, *entry, PATH_MAX);

		if (path)
			vec_push(roots, path);
	}
	vec_release(&entries);
	vec_release(&interpreters);
}
