/* The modules, classes and functions of a running CPython, read through a cache of its pages. */
#pragma once

#include "runtime/cpython/task_reader.h"

/* Offsets, and 0 where the version has none. scripts/probes/requests.c says how each is derived. */
struct cpython_call_layout {
	uint32_t type_dict, type_mro;
	uint32_t function_code, function_closure;
	uint32_t code_constants, code_first_resume, code_instructions;
	uint32_t thread_context, context_variables, variable_hash;
};

#define CODE_GENERATOR 0x20
#define CODE_COROUTINE 0x80
#define CODE_ASYNC_GENERATOR 0x200

struct module {
	char *name;
	uint64_t object;
};

struct program {
	struct task_reader *reader;
	const struct cpython_heap *heap;
	struct cpython_call_layout layout;
	uint64_t interpreter; /* the main one */
	VEC(struct module) modules;
};

struct program program_open(const struct instance *instance);
void program_close(struct program *program);

/* The length of sys.modules, in a few reads where opening the program takes hundreds. */
uint64_t program_module_count(const struct instance *instance);

uint64_t program_module(const struct program *program, const char *name);

/* Whether it has a file, which lies outside the standard library and the installed packages. */
bool program_owns(const struct program *program, const struct module *module);

/* The code that calling this object runs, or 0. `self` gets what is bound to it, or 0. */
uint64_t program_callable_code(const struct program *program, uint64_t object, uint64_t *self);

uint32_t program_code_flags(const struct program *program, uint64_t code);
bool program_code_is_named(const struct program *program, uint64_t code, const char *name);

/* The code of "Worker.handle" or "outer.<locals>.inner" in a module, under any decorators; or 0. */
uint64_t program_find_code(const struct program *program, uint64_t module, const char *qualname);

/* Adds "module:qualname" for the functions and methods that a module defines. */
void program_list_functions(const struct program *program, const struct module *module,
			    name_list *names);
