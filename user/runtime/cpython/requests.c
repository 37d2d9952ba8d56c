#include "runtime/cpython/requests.h"

#include <string.h>

#include "base/text.h"
#include "runtime/cpython/application.h"
#include "runtime/cpython/build.h"
#include "runtime/cpython/follower.h"
#include "runtime/cpython/greenlet.h"
#include "runtime/cpython/locals.h"
#include "runtime/cpython/routes.h"
#include "runtime/thread_record.h"

#define NAME_CHARACTERS 256
#define RELEASES_CODE_SINCE 12 /* before it, a frame that a traceback keeps has the reference */

/*
 * The frameworks whose entries have no common shape. A path starts with a variable of the entry's
 * frame. Then ".name" is an attribute, "[name" an item, ":module:Class:name" a slot, and "0" the
 * first item of a list.
 */
static const struct framework {
	const char *module, *entry;
	const char *marker; /* a module that only a process that serves with it has imported... */
	const char *serves; /* ...or a function of the entry's package that is then on a stack */
	const char *ends;   /* what runs as a request ends, where the entry is a task's root */
	const char *paths[PATH_SPAN][REQUEST_STEPS];
} frameworks[] = {
	{ "celery.app.trace", "build_tracer.<locals>.trace_task", .marker = "celery.apps.worker",
	  .paths = { [PATH_TARGET] = { "name" } } },
	{ "rq.job", "Job.perform", .serves = "work",
	  .paths = { [PATH_TARGET] = { "self", "._func_name" } } },
	{ "aiohttp.web_app", "Application._handle",
	  .paths = { { "request", "._method" },
		     { "request", "._rel_url", ":yarl:URL:_path" },
		     { "self" } } },
	{ "tornado.web", "RequestHandler._execute", .ends = "RequestHandler._log",
	  .paths = { { "self", ".request", ".method" },
		     { "self", ".request", ".path" },
		     { "self", ".application" } } },
};

/* The thread pools that tasks hand calls to. Each path ends as request_worker.h expects. */
static const struct worker {
	const char *module, *function;
	const char *path[REQUEST_STEPS];
} workers[REQUEST_WORKERS] = {
	{ "anyio._backends._asyncio", "WorkerThread.run", { "future" } },
	{ "concurrent.futures.thread",
	  "_WorkItem.run",
	  { "self", ".future", "._done_callbacks", "0" } },
};

static struct request_step key_step(enum request_step_kind kind, const char *key)
{
	struct request_step step = { .kind = kind, .length = strlen(key) };

	memcpy(step.key, key, MIN(step.length, sizeof(step.key)));
	return step;
}

static struct request_step slot_step(const struct program *program, const char *place)
{
	char *copy = xstrdup(place), *rest = copy;
	uint64_t module = program_module(program, strsep(&rest, ":"));
	uint64_t type = cpython_attribute(program->heap, module, strsep(&rest, ":"));
	struct request_step step = { .kind = FOLLOW_WORD,
				     .offset =
					     cpython_type_slot_offset(program->heap, type, rest) };

	free(copy);
	return step;
}

static void compile_path(const struct program *program, uint64_t code,
			 const char *const words[REQUEST_STEPS], struct request_step *steps)
{
	const struct cpython_object_layout *layout = &program->heap->layout;
	const struct request_step *end = steps + REQUEST_STEPS;
	bool in_cell;
	int index = words[0] ? cpython_local_index(program->heap, code, words[0], &in_cell) : -1;

	if (index < 0)
		return;
	*steps++ = (struct request_step){ FOLLOW_WORD, .offset = layout->frame_locals + 8 * index };
	if (in_cell)
		*steps++ = (struct request_step){ FOLLOW_WORD, .offset = layout->object_body };
	for (size_t at = 1; steps < end && words[at]; at++) {
		const char *word = words[at];

		if (*word == ':') {
			*steps++ = slot_step(program, word + 1);
		} else if (*word != '0') {
			*steps++ = key_step(*word == '.' ? FOLLOW_ATTRIBUTE : FOLLOW_KEY, word + 1);
		} else if (steps + 1 < end) {
			*steps++ =
				(struct request_step){ FOLLOW_WORD, .offset = layout->list_items };
			*steps++ = (struct request_step){ FOLLOW_WORD, .offset = 0 };
		}
	}
}

/* From 3.11 the instructions before the first RESUME only set up the frame. */
static uint64_t first_instruction(const struct program *program, uint64_t code)
{
	const struct cpython_heap *heap = program->heap;
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;

	if (program->layout.code_instructions)
		return cpython_word(heap, code + program->layout.code_instructions) +
		       layout->bytes_data;
	return code + layout->code_bytecode +
	       2ULL * (uint32_t)cpython_word(heap, code + program->layout.code_first_resume);
}

static void set_entry(const struct program *program, struct request_survey *survey, size_t index,
		      uint64_t code, enum entry_kind kind)
{
	const struct cpython_build *build = cpython_build(program->heap->instance->interpreter);
	uint32_t flags = program_code_flags(program, code);
	struct entry_facts *facts = &survey->entries[index];

	survey->plan.entries[index] =
		(struct request_entry){ code, first_instruction(program, code), code };
	*facts = (struct entry_facts){ .kind = kind };
	if (flags & CODE_COROUTINE)
		facts->ending = ENDS_IN_AWAITER;
	else if (flags & CODE_GENERATOR)
		facts->ending = ENDS_IN_THREAD;
	else
		facts->ends_late = build->release.minor < RELEASES_CODE_SINCE;
}

static bool is_on_a_stack(const struct program *program, const address_list *frames,
			  const struct framework *framework)
{
	const struct cpython_heap *heap = program->heap;
	char *directory =
		xasprintf("/%.*s/", (int)strcspn(framework->module, "."), framework->module);
	bool found = false;

	for (size_t at = 0; at < frames->count && !found; at++) {
		uint64_t code = cpython_frame_code(heap, frames->items[at]);
		uint64_t file = code + heap->instance->interpreter->layout.cpython.code_file;
		char *path = program_code_is_named(program, code, framework->serves)
				     ? cpython_text(heap, cpython_word(heap, file), PATH_MAX)
				     : NULL;

		found = path && strstr(path, directory);
		free(path);
	}
	free(directory);
	return found;
}

static bool plan_framework(const struct program *program, const address_list *frames,
			   const struct framework *framework, struct request_survey *survey)
{
	uint64_t module = program_module(program, framework->module);
	uint64_t code = program_find_code(program, module, framework->entry);
	uint64_t ends = framework->ends ? program_find_code(program, module, framework->ends) : 0;

	if (!code || (framework->ends && !ends) ||
	    (framework->marker && !program_module(program, framework->marker)) ||
	    (framework->serves && !is_on_a_stack(program, frames, framework)))
		return false;
	set_entry(program, survey, 0, code,
		  framework->paths[PATH_METHOD][0] ? ENTRY_HTTP : ENTRY_JOB);
	for (enum request_path path = 0; path < PATH_SPAN; path++)
		compile_path(program, code, framework->paths[path], survey->plan.paths[path]);
	if (ends) {
		survey->plan.entries[0].end = first_instruction(program, ends);
		survey->entries[0].ending = ENDS_IN_CONTEXT;
	}
	return true;
}

static bool plan_frameworks(const struct program *program, const address_list *frames, bool of_jobs,
			    struct request_survey *survey)
{
	for (const struct framework *row = frameworks; row < frameworks + ARRAY_SIZE(frameworks);
	     row++)
		if (of_jobs == !row->paths[PATH_METHOD][0] &&
		    plan_framework(program, frames, row, survey))
			return true;
	return false;
}

static bool plan_application(const struct program *program, const address_list *frames,
			     struct request_survey *survey)
{
	const struct cpython_heap *heap = program->heap;
	struct application found = application_find(program, frames);
	uint64_t names = cpython_word(heap, found.code + heap->layout.code_local_names);
	char *first = cpython_text(heap, cpython_item(heap, names, 0), NAME_CHARACTERS);
	char *dict = cpython_text(heap, cpython_item(heap, names, found.argument), NAME_CHARACTERS);
	bool wsgi = found.shape == SHAPE_WSGI;
	const char *const paths[PATH_SPAN][REQUEST_STEPS] = {
		[PATH_METHOD] = { dict, wsgi ? "[REQUEST_METHOD" : "[method" },
		[PATH_TARGET] = { dict, wsgi ? "[PATH_INFO" : "[path" },
		[PATH_APPLICATION] = { found.argument ? first : NULL },
	};

	if (found.shape) {
		set_entry(program, survey, 0, found.code, ENTRY_HTTP);
		survey->application = found.object;
		for (enum request_path path = 0; path < PATH_SPAN; path++)
			compile_path(program, found.code, paths[path], survey->plan.paths[path]);
	}
	free(dict);
	free(first);
	return found.shape;
}

/* A queue's worker may well have imported the web application, which it does not serve. */
static void plan_server(const struct program *program, struct request_survey *survey)
{
	address_list frames = { 0 };

	program_frames(program, &frames);
	if (!plan_frameworks(program, &frames, true, survey) &&
	    !plan_application(program, &frames, survey))
		plan_frameworks(program, &frames, false, survey);
	vec_release(&frames);
}

static void add_function(const struct program *program, uint64_t code, size_t function,
			 struct request_survey *survey)
{
	size_t at = 0;

	if (program_code_flags(program, code) & (CODE_GENERATOR | CODE_ASYNC_GENERATOR)) {
		survey->generator = true;
		return;
	}
	while (at < REQUEST_ENTRIES && survey->plan.entries[at].code &&
	       survey->plan.entries[at].code != code)
		at++;
	if (at == REQUEST_ENTRIES) {
		survey->surplus++;
		return;
	}
	set_entry(program, survey, at, code, ENTRY_FUNCTION);
	survey->entries[at].function = function;
}

/* A script is known to its author by its file, and to itself as __main__. */
static bool module_is(const struct program *program, const struct module *module, const char *name)
{
	char *path, *file;
	bool same;

	if (strcmp(module->name, "__main__") != 0 || !strcmp(name, "__main__"))
		return !strcmp(module->name, name);
	path = cpython_text(program->heap,
			    cpython_attribute(program->heap, module->object, "__file__"), PATH_MAX);
	file = xasprintf("%s.py", name);
	same = path && !strcmp(text_basename(path), file);
	free(file);
	free(path);
	return same;
}

/* A name without a module is looked for in libraries only if the application has none such. */
static void plan_function(const struct program *program, const char *name, size_t function,
			  struct request_survey *survey)
{
	const char *colon = strchr(name, ':');
	char *wanted = colon ? xstrndup(name, colon - name) : NULL;
	bool found = false;

	for (int owned = true; owned >= 0 && !found; owned--) {
		vec_for_each(&program->modules, module) {
			uint64_t code = 0;

			if (wanted ? module_is(program, module, wanted)
				   : program_owns(program, module) == owned)
				code = program_find_code(program, module->object,
							 colon ? colon + 1 : name);
			if (code)
				add_function(program, code, function, survey);
			found |= code != 0;
		}
	}
	free(wanted);
}

/* The SDK keeps its Context, a dict, in a ContextVar, and the current span under a random key. */
static void plan_span(const struct program *program, struct request_plan *plan)
{
	const struct cpython_heap *heap = program->heap;
	uint64_t runtime = cpython_attribute(heap, program_module(program, "opentelemetry.context"),
					     "_RUNTIME_CONTEXT");
	uint64_t variable = cpython_attribute(heap, runtime, "_current_context");
	uint64_t keys = program_module(program, "opentelemetry.trace.propagation");
	char *key = cpython_text(heap, cpython_attribute(heap, keys, "_SPAN_KEY"), NAME_CHARACTERS);
	struct request_step *steps = plan->paths[PATH_SPAN];

	if (variable && key) {
		steps[0] = (struct request_step){
			FOLLOW_VARIABLE,
			.key = { variable,
				 cpython_word(heap, variable + program->layout.variable_hash) }
		};
		steps[1] = key_step(FOLLOW_KEY, key);
		steps[2] = key_step(FOLLOW_ATTRIBUTE, "_context");
	}
	free(key);
}

static void plan_greenlets(const struct program *program, struct request_survey *survey)
{
	uint64_t module = program_module(program, "greenlet");
	thread_list threads = { 0 };

	survey->parks = program_module(program, "gevent.hub");
	if (module)
		cpython_threads(program->heap, program->interpreter, &threads);
	for (size_t at = threads.count; at-- && threads.count - at <= 4;)
		if (greenlets_locate(program->heap, module, threads.items[at].id,
				     &survey->plan.greenlets))
			break;
	if (module && !survey->plan.greenlets.thread)
		survey->modules = 0;
	vec_release(&threads);
}

static void plan_workers(const struct program *program, struct request_plan *plan)
{
	for (size_t at = 0; at < REQUEST_WORKERS; at++) {
		const struct worker *row = &workers[at];

		plan->workers[at] = program_find_code(program, program_module(program, row->module),
						      row->function);
		if (plan->workers[at])
			compile_path(program, plan->workers[at], row->path,
				     plan->paths[PATH_FUTURE + at]);
	}
}

static void plan_surroundings(const struct program *program, struct request_survey *survey)
{
	struct request_plan *plan = &survey->plan;
	bool awaits = (program_code_flags(program, plan->entries[0].code) |
		       program_code_flags(program, plan->entries[1].code)) &
		      CODE_COROUTINE;

#define FIELD(name) plan->name = program->heap->layout.name;
	REQUEST_OBJECT_FIELDS(FIELD)
#undef FIELD
	survey->modules = program->modules.count;
	plan->thread_context = program->layout.thread_context;
	plan->context_variables = program->layout.context_variables;
	if (plan->entries[0].code)
		plan_greenlets(program, survey);
	plan->suspends = awaits || survey->parks;
	if (awaits && program->heap->instance->interpreter->layout.asyncio.object_span)
		plan_workers(program, plan);
	plan_span(program, plan);
	if (!request_has_thread_record(plan))
		thread_record_locate(&program->heap->instance->memory, &plan->thread_record);
}

static void survey_process(const struct instance *instance, const name_list *functions,
			   struct request_survey *survey)
{
	struct program program = program_open(instance);

	*survey = (struct request_survey){ 0 };
	for (size_t at = 0; at < functions->count; at++)
		plan_function(&program, functions->items[at], at, survey);
	if (!functions->count)
		plan_server(&program, survey);
	plan_surroundings(&program, survey);
	program_close(&program);
}

static void complete_survey(const struct instance *instance, struct request_survey *survey)
{
	struct program program;

	if (survey->modules && survey->modules == program_module_count(instance))
		return;
	program = program_open(instance);
	plan_surroundings(&program, survey);
	program_close(&program);
}

static void list_functions(const struct instance *instance, name_list *names)
{
	struct program program = program_open(instance);

	vec_for_each(&program.modules, module)
		if (program_owns(&program, module))
			program_list_functions(&program, module, names);
	program_close(&program);
}

const struct request_ops cpython_request_ops = {
	.survey = survey_process,
	.complete = complete_survey,
	.functions = list_functions,
	.routes = cpython_routes,
	.follower_new = follower_new,
	.follower_free = follower_free,
	.follow = follower_read,
	.has_finished = follower_has_finished,
};
