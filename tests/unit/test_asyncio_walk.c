/* The walk from a running task to its root, on each release's layout and on spoiled memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "runtime/cpython/asyncio.h"
#include "tests/unit/fake_python.h"

#define OBJECT_SIZE 512
#define C_STACK (FAKE_BASE + FAKE_SIZE - 4096)
#define FIRST_ASYNC_RELEASE 3 /* in fake_releases */

struct scene {
	struct fake_python *fake;
	const struct asyncio_layout *layout;
	struct fake_thread thread;
	uint64_t task_type, coroutine_type, builtin_type, str_type;
	uint64_t running, first_object;
};

static void put(struct scene *scene, uint64_t address, uint64_t word)
{
	fake_put(scene->fake, address, word, 8);
}

static uint64_t get(struct scene *scene, uint64_t address)
{
	return memory_word(&scene->fake->instance.memory, address);
}

static uint64_t object_new(struct scene *scene, uint64_t type)
{
	uint64_t object = scene->fake->next_free;

	scene->fake->next_free += OBJECT_SIZE;
	put(scene, object + scene->layout->object_type, type);
	return object;
}

static uint64_t type_new(struct scene *scene, const char *name, uint64_t size)
{
	uint64_t type = object_new(scene, 0), text = type + OBJECT_SIZE - TYPE_NAME_MAX;

	memcpy(scene->fake->bytes + (text - FAKE_BASE), name, strlen(name) + 1);
	put(scene, type + scene->layout->type_name, text);
	put(scene, type + scene->layout->type_name + 8, size);
	return type;
}

/* The task and its coroutine have the same name. */
static uint64_t task_new(struct scene *scene, const char *name)
{
	const struct cpython_layout *frames = scene->fake->layout;
	uint64_t code = fake_code(scene->fake, name, 1),
		 text = get(scene, code + frames->code_name);
	uint64_t task = object_new(scene, scene->task_type);
	uint64_t coroutine = object_new(scene, scene->coroutine_type);
	uint64_t frame = coroutine + scene->layout->generator_frame;

	put(scene, text + scene->layout->object_type, scene->str_type);
	put(scene, task + scene->layout->task.task_name, text);
	put(scene, task + scene->layout->task.task_coroutine, coroutine);
	put(scene, frame + frames->frame_code, code);
	put(scene, frame + frames->frame_instruction, code + frames->code_bytecode + 2);
	fake_put(scene->fake, frame + frames->frame_owner, OWNER_GENERATOR, 1);
	return task;
}

static void awaits(struct scene *scene, uint64_t waiter, uint64_t task)
{
	const struct task_layout *layout = &scene->layout->task;
	uint64_t wakeup = object_new(scene, scene->builtin_type);

	put(scene, wakeup + scene->layout->builtin_self, waiter);
	put(scene, waiter + layout->task_waiter, task);
	put(scene, task + layout->future_callback, wakeup);
	if (layout->future_awaited_by)
		put(scene, task + layout->future_awaited_by, waiter);
}

/* Called from C, with only the C stack to tell of the task, among words that lead elsewhere. */
static void run(struct scene *scene, uint64_t task, uint64_t decoy)
{
	const struct cpython_layout *frames = scene->fake->layout;
	uint64_t frame = get(scene, task + scene->layout->task.task_coroutine) +
			 scene->layout->generator_frame;

	if (frames->frame_is_entry) {
		fake_put(scene->fake, frame + frames->frame_is_entry, true, 1);
	} else {
		put(scene, frame + frames->frame_previous, C_STACK);
		fake_put(scene->fake, C_STACK + frames->frame_owner, frames->owner_entry, 1);
	}
	if (frames->thread_frame) {
		put(scene, scene->thread.state + frames->thread_frame, frame);
	} else {
		uint64_t cframe = frames->frame_is_entry ? C_STACK : C_STACK - 64;

		put(scene, scene->thread.state + frames->thread_cframe, cframe);
		put(scene, cframe + frames->cframe_frame, frame);
	}
	put(scene, C_STACK + 256, decoy);
	put(scene, C_STACK + 264, 0xdead0000);
	put(scene, C_STACK + 400, task);
	scene->running = task;
}

static struct scene scene_new(struct cpython_release release)
{
	struct fake_python *fake = fake_python_new(release);
	struct asyncio_layout *layout = &fake->interpreter.layout.asyncio;
	struct cpython_build build = *cpython_build(&fake->interpreter);
	struct scene scene = { fake, layout, .thread = fake_thread(fake) };
	static const CPYTHON_ROW(struct asyncio_layout) rows[] = {
#include "runtime/cpython/rows/asyncio.inc"
	};

	for (size_t row = 0; row < ARRAY_SIZE(rows); row++) {
		const uint32_t *fixed = (const void *)&rows[row].fixed;
		const uint32_t *exported = (const void *)&rows[row].exported;

		for (size_t at = 0; at < sizeof(*layout) / sizeof(*fixed); at++)
			if (exported[at] && !memcmp(&rows[row].release, &release, sizeof(release)))
				memcpy((char *)&build.exports + exported[at], &fixed[at], 4);
	}
	asyncio_layout_derive(&build, fake->layout, layout);
	assert_true(layout->object_span);
	fake->host.walk.layout = fake->interpreter.layout;
	fake->host.options = WALK_TASKS;
	resolver_free(fake->resolver);
	fake->resolver =
		resolver_new(&(struct resolver_options){ .full_filenames = true, .async = true });

	scene.first_object = fake->next_free;
	scene.task_type = type_new(&scene, "_asyncio.Task", layout->task.task_size);
	scene.coroutine_type = type_new(&scene, "coroutine", 0);
	scene.builtin_type = type_new(&scene, "builtin_function_or_method", 0);
	scene.str_type = type_new(&scene, "str", 0);
	run(&scene, task_new(&scene, "leaf"), task_new(&scene, "decoy"));
	return scene;
}

static void expect(struct scene *scene, enum loss flaw, const char *wanted)
{
	struct sample sample;
	char text[256] = "";

	assert_int_equal(fake_walk(scene->fake, scene->thread.id, &sample), flaw);
	for (size_t at = sample.stack.depth, used = 0; at--;)
		used += snprintf(text + used, sizeof(text) - used, "%s%s",
				 sample.stack.frames[at]->name, at ? ";" : "");
	assert_string_equal(text, wanted);
}

static void a_chain_grows_closes_and_ends(void **state)
{
	for (size_t at = FIRST_ASYNC_RELEASE; at < FAKE_RELEASES; at++) {
		struct scene scene = scene_new(fake_releases[at]);
		uint64_t root = task_new(&scene, "root");

		expect(&scene, LOSS_NONE, "[task leaf];leaf");
		awaits(&scene, root, scene.running);
		expect(&scene, LOSS_NONE, "[task root];root;[task leaf];leaf");
		awaits(&scene, scene.running, root);
		expect(&scene, LOSS_TASK_CHAIN, "[truncated];[task root];root;[task leaf];leaf");
		fake_put(scene.fake, root + scene.layout->task.future_state, 2, 4);
		expect(&scene, LOSS_NONE, "[task leaf];leaf");
		fake_python_free(scene.fake);
	}
}

static void what_only_looks_like_the_task_is_not_taken(void **state)
{
	for (size_t at = FIRST_ASYNC_RELEASE; at < FAKE_RELEASES; at++) {
		struct scene scene = scene_new(fake_releases[at]);

		put(&scene, scene.running + scene.layout->object_type, type_new(&scene, "list", 0));
		expect(&scene, LOSS_NONE, "leaf");
		fake_python_free(scene.fake);
	}
}

static void spoiled_memory_costs_a_bounded_number_of_reads(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 140; round++) {
		size_t at = FIRST_ASYNC_RELEASE + round % (FAKE_RELEASES - FIRST_ASYNC_RELEASE);
		struct scene scene = scene_new(fake_releases[at]);
		uint64_t middle = task_new(&scene, "middle"), words;
		struct sample sample;

		awaits(&scene, middle, scene.running);
		awaits(&scene, task_new(&scene, "root"), middle);
		words = (scene.fake->next_free - scene.first_object) / 8;
		for (int blows = 0; blows < 400; blows++) {
			uint64_t from = scene.first_object + 8 * (rand_r(&seed) % words);

			put(&scene, scene.first_object + 8 * (rand_r(&seed) % words),
			    blows % 2 ? from : get(&scene, from));
			fake_walk(scene.fake, scene.thread.id, &sample);
			assert_in_range(scene.fake->reads, 1, 10000);
		}
		fake_python_free(scene.fake);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chain_grows_closes_and_ends),
		cmocka_unit_test(what_only_looks_like_the_task_is_not_taken),
		cmocka_unit_test(spoiled_memory_costs_a_bounded_number_of_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
