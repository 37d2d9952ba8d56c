#include "runtime/cpython/program.h"

#include <string.h>

#include "base/text.h"
#include "model/library.h"
#include "runtime/cpython/build.h"

#define MODULES_MAX 32768
#define MEMBERS_MAX 4096
#define BASES_MAX 64
#define DECORATORS_MAX 16
#define NAME_CHARACTERS 256
#define PATH_CHARACTERS 4096
#define FLAG_TYPE_SUBCLASS (1U << 31)

static const CPYTHON_ROW(struct cpython_call_layout) rows[] = {
#include "runtime/cpython/rows/requests.inc"
};

static struct cpython_call_layout cpython_call_layout_of(const struct instance *instance)
{
	struct cpython_call_layout layout;

	cpython_table_read(cpython_build(instance->interpreter), rows, &layout);
	return layout;
}

struct program program_open(const struct instance *instance)
{
	struct program program = { .reader = reader_new(instance, NULL),
				   .layout = cpython_call_layout_of(instance) };
	address_list interpreters = { 0 };
	entry_list modules = { 0 };

	program.heap = reader_heap(program.reader);
	cpython_interpreters(program.heap, &interpreters);
	if (interpreters.count) {
		program.interpreter = interpreters.items[0];
		cpython_entries(program.heap, cpython_modules(program.heap, program.interpreter),
				MODULES_MAX, &modules);
	}
	vec_for_each(&modules, entry) {
		char *name = cpython_text(program.heap, entry->key, NAME_CHARACTERS);

		if (name)
			vec_push(&program.modules, (struct module){ name, entry->value });
	}
	vec_release(&modules);
	vec_release(&interpreters);
	return program;
}

void program_close(struct program *program)
{
	vec_for_each(&program->modules, module)
		free(module->name);
	vec_release(&program->modules);
	reader_free(program->reader);
}

uint64_t program_module_count(const struct instance *instance)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	address_list interpreters = { 0 };
	uint64_t modules;

	cpython_interpreters(&heap, &interpreters);
	modules = interpreters.count ? cpython_modules(&heap, interpreters.items[0]) : 0;
	vec_release(&interpreters);
	return cpython_word(&heap, modules + heap.layout.object_body);
}

uint64_t program_module(const struct program *program, const char *name)
{
	vec_for_each(&program->modules, module)
		if (!strcmp(module->name, name))
			return module->object;
	return 0;
}

/* Reading a module's file takes several pages, and a package's modules all lie in one place. */
bool program_owns(const struct program *program, const struct module *module)
{
	char *package = xstrndup(module->name, strcspn(module->name, "."));
	uint64_t file =
		cpython_attribute(program->heap, program_module(program, package), "__file__");
	char *path = cpython_text(program->heap, file, PATH_CHARACTERS)
			     ?: cpython_text(program->heap,
					     cpython_attribute(program->heap, module->object,
							       "__file__"),
					     PATH_CHARACTERS);
	bool owned = path ? !frame_in_library(&(struct frame){ .path = path })
			  : !strcmp(module->name, "__main__");

	free(path);
	free(package);
	return owned;
}

static uint64_t member(const struct program *program, uint64_t object, uint32_t offset)
{
	return object ? cpython_word(program->heap, object + offset) : 0;
}

static bool is_class(const struct program *program, uint64_t object)
{
	struct cpython_type type;

	return cpython_kind(program->heap, object, &type) && type.flags & FLAG_TYPE_SUBCLASS;
}

/* An attribute of a class, or of one of its bases. */
static uint64_t program_class_attribute(const struct program *program, uint64_t type,
					const char *name)
{
	address_list bases = { 0 };
	uint64_t value = 0;

	cpython_items(program->heap, member(program, type, program->layout.type_mro), BASES_MAX,
		      &bases);
	for (size_t at = 0; at < bases.count && !value; at++)
		value = cpython_lookup(program->heap,
				       member(program, bases.items[at], program->layout.type_dict),
				       name);
	vec_release(&bases);
	return value;
}

static uint64_t function_code(const struct program *program, uint64_t object)
{
	return cpython_type_is(program->heap, object, "function")
		       ? member(program, object, program->layout.function_code)
		       : 0;
}

uint64_t program_callable_code(const struct program *program, uint64_t object, uint64_t *self)
{
	uint32_t body = program->heap->layout.object_body;
	struct cpython_type type;

	*self = 0;
	if (cpython_kind(program->heap, object, &type) != OBJECT_OTHER ||
	    type.flags & FLAG_TYPE_SUBCLASS)
		return 0;
	if (!strcmp(type.name, "function"))
		return function_code(program, object);
	if (!strcmp(type.name, "method")) {
		*self = member(program, object, body + 8);
		return function_code(program, member(program, object, body));
	}
	*self = object;
	return function_code(program, program_class_attribute(program, type.address, "__call__"));
}

uint32_t program_code_flags(const struct program *program, uint64_t code)
{
	return (uint32_t)member(program, code, program->heap->layout.code_flags);
}

static uint64_t code_name(const struct program *program, uint64_t code)
{
	return member(program, code,
		      program->heap->instance->interpreter->layout.cpython.code_name);
}

bool program_code_is_named(const struct program *program, uint64_t code, const char *name)
{
	return code && cpython_text_is(program->heap, code_name(program, code), name);
}

/* A decorator that does not say what it wraps still holds that in its closure. */
static uint64_t function_in_closure(const struct program *program, uint64_t function,
				    const char *name)
{
	address_list cells = { 0 };
	uint64_t found = 0;

	cpython_items(program->heap, member(program, function, program->layout.function_closure),
		      MEMBERS_MAX, &cells);
	vec_for_each(&cells, cell) {
		uint64_t held = member(program, *cell, program->heap->layout.object_body);

		if (program_code_is_named(program, function_code(program, held), name))
			found = held;
	}
	vec_release(&cells);
	return found;
}

/* A wrapper's code is shared by all that its decorator wraps, so it must not stand for one. */
static uint64_t code_within(const struct program *program, uint64_t object, const char *name)
{
	const struct cpython_heap *heap = program->heap;

	for (int depth = 0; depth < DECORATORS_MAX; depth++) {
		uint64_t code = function_code(program, object), inner;

		if (cpython_type_is(heap, object, "staticmethod") ||
		    cpython_type_is(heap, object, "classmethod") ||
		    cpython_type_is(heap, object, "method") ||
		    cpython_type_is(heap, object, "property"))
			inner = member(program, object, heap->layout.object_body);
		else
			inner = cpython_attribute(heap, object, "__wrapped__");
		if (!inner && code && !program_code_is_named(program, code, name))
			inner = function_in_closure(program, object, name);
		if (!inner)
			return code;
		object = inner;
	}
	return 0;
}

static uint64_t nested_code(const struct program *program, uint64_t code, const char *name)
{
	address_list constants = { 0 };
	uint64_t found = 0;

	cpython_items(program->heap, member(program, code, program->layout.code_constants),
		      MEMBERS_MAX, &constants);
	vec_for_each(&constants, constant)
		if (cpython_type_is(program->heap, *constant, "code") &&
		    program_code_is_named(program, *constant, name))
			found = *constant;
	vec_release(&constants);
	return found;
}

uint64_t program_find_code(const struct program *program, uint64_t module, const char *qualname)
{
	char *copy = xstrdup(qualname), *rest = copy;
	uint64_t object = module, code = 0;

	for (const char *part; object && (part = strsep(&rest, "."));) {
		if (!strcmp(part, "<locals>"))
			continue;
		if (code) {
			object = code = nested_code(program, code, part);
			continue;
		}
		object = is_class(program, object) ? program_class_attribute(program, object, part)
						   : cpython_attribute(program->heap, object, part);
		code = code_within(program, object, part);
	}
	free(copy);
	return code;
}

/* Adds the functions in a module's or a class's dict, and `classes` gets the classes. */
static void list_members(const struct program *program, uint64_t dict, const char *prefix,
			 name_list *names, entry_list *classes)
{
	entry_list members = { 0 };

	cpython_entries(program->heap, dict, MEMBERS_MAX, &members);
	vec_for_each(&members, entry) {
		char *name = cpython_text(program->heap, entry->key, NAME_CHARACTERS);

		if (name && classes && is_class(program, entry->value))
			vec_push(classes, *entry);
		else if (name && code_within(program, entry->value, name))
			vec_push(names, xasprintf("%s%s", prefix, name));
		free(name);
	}
	vec_release(&members);
}

void program_list_functions(const struct program *program, const struct module *module,
			    name_list *names)
{
	const struct cpython_heap *heap = program->heap;
	char *prefix = xasprintf("%s:", module->name);
	entry_list classes = { 0 };

	/* A module's dict is its first member. */
	list_members(program, member(program, module->object, heap->layout.object_body), prefix,
		     names, &classes);
	vec_for_each(&classes, class) {
		uint64_t dict = member(program, class->value, program->layout.type_dict);
		char *name = cpython_text(heap, class->key, NAME_CHARACTERS);
		char *qualified = xasprintf("%s%s.", prefix, name ?: "?");

		if (cpython_text_is(heap, cpython_lookup(heap, dict, "__module__"), module->name))
			list_members(program, dict, qualified, names, NULL);
		free(qualified);
		free(name);
	}
	vec_release(&classes);
	free(prefix);
}
