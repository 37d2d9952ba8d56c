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

struct fixture {
	struct fake_python *fake;
	const struct asyncio_layout *layout;
	struct fake_thread thread;
	uint64_t task_type, coroutine_type, builtin_type, str_type;
	uint64_t running, first_object;
};

static void put(struct fixture *fixture, uint64_t address, uint64_t word)
{
	fake_put(fixture->fake, address, word, 8);
}

static uint64_t get(struct fixture *fixture, uint64_t address)
{
	return memory_word(&fixture->fake->instance.memory, address);
}

static uint64_t object_new(struct fixture *fixture, uint64_t type)
{
	uint64_t object = fixture->fake->next_free;

	fixture->fake->next_free += OBJECT_SIZE;
	put(fixture, object + fixture->layout->object_type, type);
	return object;
}

static uint64_t type_new(struct fixture *fixture, const char *name, uint64_t size)
{
	uint64_t type = object_new(fixture, 0), text = type + OBJECT_SIZE - TYPE_NAME_MAX;

	memcpy(fixture->fake->bytes + (text - FAKE_BASE), name, strlen(name) + 1);
	put(fixture, type + fixture->layout->type_name, text);
	put(fixture, type + fixture->layout->type_name + 8, size);
	return type;
}

/* The task and its coroutine have the same name. */
static uint64_t task_new(struct fixture *fixture, const char *name)
{
	const struct cpython_layout *frames = fixture->fake->layout;
	uint64_t code = fake_code(fixture->fake, name, 1),
		 text = get(fixture, code + frames->code_name);
	uint64_t task = object_new(fixture, fixture->task_type);
	uint64_t coroutine = object_new(fixture, fixture->coroutine_type);
	uint64_t frame = coroutine + fixture->layout->generator_frame;

	put(fixture, text + fixture->layout->object_type, fixture->str_type);
	put(fixture, task + fixture->layout->task.task_name, text);
	put(fixture, task + fixture->layout->task.task_coroutine, coroutine);
	put(fixture, frame + frames->frame_code, code);
	put(fixture, frame + frames->frame_instruction, code + frames->code_bytecode + 2);
	fake_put(fixture->fake, frame + frames->frame_owner, OWNER_GENERATOR, 1);
	return task;
}

static void awaits(struct fixture *fixture, uint64_t waiter, uint64_t task)
{
	const struct task_layout *layout = &fixture->layout->task;
	uint64_t wakeup = object_new(fixture, fixture->builtin_type);

	put(fixture, wakeup + fixture->layout->builtin_self, waiter);
	put(fixture, waiter + layout->task_waiter, task);
	put(fixture, task + layout->future_callback, wakeup);
	if (layout->future_awaited_by)
		put(fixture, task + layout->future_awaited_by, waiter);
}

/* Called from C, with only the C stack to tell of the task, among words that lead elsewhere. */
static void run(struct fixture *fixture, uint64_t task, uint64_t decoy)
{
	const struct cpython_layout *frames = fixture->fake->layout;
	uint64_t frame = get(fixture, task + fixture->layout->task.task_coroutine) +
			 fixture->layout->generator_frame;

	if (frames->frame_is_entry) {
		fake_put(fixture->fake, frame + frames->frame_is_entry, true, 1);
	} else {
		put(fixture, frame + frames->frame_previous, C_STACK);
		fake_put(fixture->fake, C_STACK + frames->frame_owner, frames->owner_entry, 1);
	}
	if (frames->thread_frame) {
		put(fixture, fixture->thread.state + frames->thread_frame, frame);
	} else {
		uint64_t cframe = frames->frame_is_entry ? C_STACK : C_STACK - 64;

		put(fixture, fixture->thread.state + frames->thread_cframe, cframe);
		put(fixture, cframe + frames->cframe_frame, frame);
	}
	put(fixture, C_STACK + 256, decoy);
	put(fixture, C_STACK + 264, 0xdead0000);
	put(fixture, C_STACK + 400, task);
	fixture->running = task;
}

static struct fixture fixture_new(struct cpython_release release)
{
	struct fake_python *fake = fake_python_new(release);
	struct asyncio_layout *layout = &fake->interpreter.layout.asyncio;
	struct cpython_build build = *cpython_build(&fake->interpreter);
	struct fixture fixture = { fake, layout, .thread = fake_thread(fake) };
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

	fixture.first_object = fake->next_free;
	fixture.task_type = type_new(&fixture, "_asyncio.Task", layout->task.task_size);
	fixture.coroutine_type = type_new(&fixture, "coroutine", 0);
	fixture.builtin_type = type_new(&fixture, "builtin_function_or_method", 0);
	fixture.str_type = type_new(&fixture, "str", 0);
	run(&fixture, task_new(&fixture, "leaf"), task_new(&fixture, "decoy"));
	return fixture;
}

static void expect(struct fixture *fixture, enum loss flaw, const char *wanted)
{
	struct sample sample;
	char text[256] = "";

	assert_int_equal(fake_walk(fixture->fake, fixture->thread.id, &sample), flaw);
	for (size_t at = sample.stack.depth, used = 0; at--;)
		used += snprintf(text + used, sizeof(text) - used, "%s%s",
				 sample.stack.frames[at]->name, at ? ";" : "");
	assert_string_equal(text, wanted);
}

static void a_chain_grows_closes_and_ends(void **state)
{
	for (size_t at = FIRST_ASYNC_RELEASE; at < FAKE_RELEASES; at++) {
		struct fixture fixture = fixture_new(fake_releases[at]);
		uint64_t root = task_new(&fixture, "root");

		expect(&fixture, LOSS_NONE, "[task leaf];leaf");
		awaits(&fixture, root, fixture.running);
		expect(&fixture, LOSS_NONE, "[task root];root;[task leaf];leaf");
		awaits(&fixture, fixture.running, root);
		expect(&fixture, LOSS_TASK_CHAIN, "[truncated];[task root];root;[task leaf];leaf");
		fake_put(fixture.fake, root + fixture.layout->task.future_state, 2, 4);
		expect(&fixture, LOSS_NONE, "[task leaf];leaf");
		fake_python_free(fixture.fake);
	}
}

static void what_cannot_be_read_is_marked(void **state)
{
	for (size_t at = FIRST_ASYNC_RELEASE; at < FAKE_RELEASES; at++) {
		struct fixture fixture = fixture_new(fake_releases[at]);
		const struct task_layout *layout = &fixture.layout->task;
		uint64_t root = task_new(&fixture, "root"), absent = FAKE_BASE + 2 * FAKE_SIZE;

		awaits(&fixture, root, fixture.running);
		put(&fixture, root + layout->task_coroutine, absent);
		expect(&fixture, LOSS_CUT_UNREADABLE, "[task root];[truncated];[task leaf];leaf");
		put(&fixture,
		    fixture.running + (layout->future_awaited_by ?: layout->future_callback),
		    absent);
		expect(&fixture, LOSS_CUT_UNREADABLE, "[truncated];[task leaf];leaf");
		fake_python_free(fixture.fake);
	}
}

static void what_only_looks_like_the_task_is_not_taken(void **state)
{
	for (size_t at = FIRST_ASYNC_RELEASE; at < FAKE_RELEASES; at++) {
		struct fixture fixture = fixture_new(fake_releases[at]);

		put(&fixture, fixture.running + fixture.layout->object_type,
		    type_new(&fixture, "list", 0));
		expect(&fixture, LOSS_NONE, "leaf");
		fake_python_free(fixture.fake);
	}
}

static void spoiled_memory_costs_a_bounded_number_of_reads(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 140; round++) {
		size_t at = FIRST_ASYNC_RELEASE + round % (FAKE_RELEASES - FIRST_ASYNC_RELEASE);
		struct fixture fixture = fixture_new(fake_releases[at]);
		uint64_t middle = task_new(&fixture, "middle"), words;
		struct sample sample;

		awaits(&fixture, middle, fixture.running);
		awaits(&fixture, task_new(&fixture, "root"), middle);
		words = (fixture.fake->next_free - fixture.first_object) / 8;
		for (int blows = 0; blows < 400; blows++) {
			uint64_t from = fixture.first_object + 8 * (rand_r(&seed) % words);

			put(&fixture, fixture.first_object + 8 * (rand_r(&seed) % words),
			    blows % 2 ? from : get(&fixture, from));
			fake_walk(fixture.fake, fixture.thread.id, &sample);
			assert_in_range(fixture.fake->reads, 1, 10000);
		}
		fake_python_free(fixture.fake);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chain_grows_closes_and_ends),
		cmocka_unit_test(what_cannot_be_read_is_marked),
		cmocka_unit_test(what_only_looks_like_the_task_is_not_taken),
		cmocka_unit_test(spoiled_memory_costs_a_bounded_number_of_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
