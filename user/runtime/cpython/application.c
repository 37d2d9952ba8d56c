/*
 * A process holds many objects of the right shape: middleware, exceptions, a library's examples.
 * The best evidence is what a server's own frames hold, then a call in progress, and last a global
 * of one of the application's modules.
 */
#include "runtime/cpython/application.h"

#include <string.h>

#include "base/text.h"
#include "runtime/cpython/locals.h"

#define THREADS_SEARCHED 256
#define DEPTH_MAX 256
#define GLOBALS_MAX 4096

/* What servers call the application, and the variables and attributes that lead to it. */
static const char *const application_names[] = { "wsgi", "loaded_app", "application", "app",
						 "wsgi_app" };
static const char *const holder_names[] = { "self", "server", "config", "worker", "gateway" };

/* An installed package may be the application too, in a module with one of these names. */
static const char *const module_names[] = {
	"wsgi", "asgi", "app", "main", "application", "server"
};

static uint64_t argument_name(const struct program *program, uint64_t code, unsigned int index)
{
	const struct cpython_heap *heap = program->heap;

	return cpython_item(heap, cpython_word(heap, code + heap->layout.code_local_names), index);
}

static bool argument_is(const struct program *program, uint64_t code, unsigned int index,
			const char *name)
{
	return cpython_text_is(program->heap, argument_name(program, code, index), name);
}

static unsigned int argument_count(const struct program *program, uint64_t code)
{
	return (uint32_t)cpython_word(program->heap, code + program->heap->layout.code_arguments);
}

/* Where something else says that it is an application, its arguments may have any names. */
static struct application shape_of(const struct program *program, uint64_t code, unsigned int first,
				   bool any_names)
{
	struct application found = { .code = code, .argument = first };
	unsigned int count = code ? argument_count(program, code) - first : 0;

	if (count == 2 && !(program_code_flags(program, code) & CODE_COROUTINE) &&
	    (any_names || argument_is(program, code, first + 1, "start_response")))
		found.shape = SHAPE_WSGI;
	if (count == 3 && program_code_flags(program, code) & CODE_COROUTINE &&
	    (any_names || argument_is(program, code, first + 2, "send")))
		found.shape = SHAPE_ASGI;
	return found;
}

static struct application application_of(const struct program *program, uint64_t object,
					 bool any_names)
{
	uint64_t self, code = program_callable_code(program, object, &self);
	struct application found = shape_of(program, code, !!self, any_names);

	found.object = self;
	return found;
}

static struct application held_by(const struct program *program, uint64_t holder)
{
	struct application found = { 0 };

	for (size_t at = 0; holder && at < ARRAY_SIZE(application_names) && !found.shape; at++)
		found = application_of(
			program, cpython_attribute(program->heap, holder, application_names[at]),
			true);
	return found;
}

static struct application held_by_frame(const struct program *program, uint64_t frame)
{
	struct application found = { 0 };

	for (size_t at = 0; at < ARRAY_SIZE(holder_names) && !found.shape; at++) {
		uint64_t holder = cpython_local(program->heap, frame, holder_names[at]);

		/* Middleware holds the next application within, and is not a server. */
		if (!holder || application_of(program, holder, false).shape)
			continue;
		found = held_by(program, holder);
		for (size_t next = 1; next < ARRAY_SIZE(holder_names) && !found.shape; next++)
			found = held_by(program, cpython_attribute(program->heap, holder,
								   holder_names[next]));
	}
	return found;
}

static struct application called_in(const struct program *program, uint64_t frame)
{
	uint64_t code = cpython_frame_code(program->heap, frame);

	if (!cpython_type_is(program->heap, code, "code"))
		return (struct application){ 0 };
	return shape_of(program, code, argument_is(program, code, 0, "self"), false);
}

static bool may_be_application(const struct module *module)
{
	const char *last = strrchr(module->name, '.');

	for (size_t at = 0; at < ARRAY_SIZE(module_names); at++)
		if (!strcmp(last ? last + 1 : module->name, module_names[at]))
			return true;
	return false;
}

/* A plain function of the right shape may be just a helper, so an instance comes before it. */
static struct application any_global(const struct program *program, uint64_t module)
{
	const struct cpython_heap *heap = program->heap;
	struct application best = { 0 };
	entry_list globals = { 0 };

	cpython_entries(heap, cpython_word(heap, module + heap->layout.object_body), GLOBALS_MAX,
			&globals);
	vec_for_each(&globals, global) {
		struct application found = application_of(program, global->value, false);

		if (found.shape && (found.object || !best.object))
			best = found;
	}
	vec_release(&globals);
	return best;
}

/* A module joins the end of sys.modules when its import is done, so importers come last. */
static struct application in_modules(const struct program *program)
{
	struct application app = { 0 }, other = { 0 };

	for (size_t at = program->modules.count; at--;) {
		const struct module *module = &program->modules.items[at];
		bool owned = program_owns(program, module);
		struct application found;

		if (!owned && !may_be_application(module))
			continue;
		found = application_of(
			program, cpython_attribute(program->heap, module->object, "application"),
			true);
		if (found.shape)
			return found;
		if (!app.shape)
			app = application_of(
				program, cpython_attribute(program->heap, module->object, "app"),
				false);
		if (owned && !other.shape)
			other = any_global(program, module->object);
	}
	return app.shape ? app : other;
}

struct application application_find(const struct program *program, const address_list *frames)
{
	struct application found = { 0 };

	for (size_t at = 0; at < frames->count && !found.shape; at++) {
		found = called_in(program, frames->items[at]);
		if (!found.shape)
			found = held_by_frame(program, frames->items[at]);
	}
	return found.shape ? found : in_modules(program);
}

static void add_frames(const struct program *program, uint64_t state, address_list *frames)
{
	const struct cpython_heap *heap = program->heap;
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;
	uint64_t frame = layout->thread_frame ? state + layout->thread_frame
					      : cpython_word(heap, state + layout->thread_cframe) +
							layout->cframe_frame;
	uint64_t innermost_first[DEPTH_MAX];
	size_t depth = 0;

	for (frame = cpython_word(heap, frame); frame && depth < DEPTH_MAX;
	     frame = cpython_word(heap, frame + layout->frame_previous))
		innermost_first[depth++] = frame;
	while (depth--)
		if (cpython_type_is(heap, cpython_frame_code(heap, innermost_first[depth]), "code"))
			vec_push(frames, innermost_first[depth]);
}

void program_frames(const struct program *program, address_list *frames)
{
	thread_list threads = { 0 };

	cpython_threads(program->heap, program->interpreter, &threads);
	for (size_t at = 0; at < threads.count && at < THREADS_SEARCHED; at++)
		add_frames(program, threads.items[threads.count - 1 - at].state, frames);
	vec_release(&threads);
}
