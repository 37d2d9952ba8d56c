#include "tests/unit/fake_python.h"

#include <string.h>

#include "runtime/cpython/cpython.h"
#include "runtime/cpython/object.h"

#define STATE_SIZE (64 << 10)
#define FRAME_WORDS 16
#define NEWEST_MICRO 99
#define NAME_SPACE 32

const struct cpython_release fake_releases[FAKE_RELEASES] = {
	{ 8, 0 },  { 9, 0 },  { 10, 0 }, { 11, 0 }, { 12, 0 }, { 13, 0 },
	{ 13, 1 }, { 14, 0 }, { 14, 1 }, { 15, 0 }, { 15, 1 },
};

static const CPYTHON_ROW(struct cpython_layout) rows[] = {
#include "runtime/cpython/rows/layout.inc"
};

#define fake_of(pointer, member)                                                                   \
	((struct fake_python *)((char *)(pointer)-offsetof(struct fake_python, member)))

static int memory_of_fake(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	const struct fake_python *fake = fake_of(memory, instance.memory);

	if (size > FAKE_SIZE || address - FAKE_BASE > FAKE_SIZE - size)
		return -EFAULT;
	memcpy(to, fake->bytes + (address - FAKE_BASE), size);
	return 0;
}

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	struct fake_python *fake = context;

	fake->reads++;
	return !memory_read(&fake->instance.memory, address, to, size);
}

static void on_emit(void *context, const void *record, size_t size)
{
	struct fake_python *fake = context;

	fake->described++;
	resolver_take_code(fake->resolver, &fake->instance, record, size);
}

void fake_put(struct fake_python *fake, uint64_t address, uint64_t value, size_t size)
{
	if (address - FAKE_BASE > FAKE_SIZE - size)
		abort();
	memcpy(fake->bytes + (address - FAKE_BASE), &value, size);
}

static uint64_t get(const struct fake_python *fake, uint64_t address)
{
	return memory_word(&fake->instance.memory, address);
}

static uint64_t allocate(struct fake_python *fake, size_t size)
{
	fake->next_free += roundup(size, 16);
	return fake->next_free - roundup(size, 16);
}

/* Writes the debug offsets that a build with this row would export. */
static void export_row(struct cpython_build *build, const void *row_fixed, size_t size)
{
	const size_t fields = size / sizeof(uint32_t);
	const uint32_t *fixed = row_fixed, *exported = fixed + fields;

	for (size_t i = 0; i < fields; i++)
		if (exported[i])
			memcpy((char *)&build->exports + exported[i],
			       &(uint32_t){ cpython_fixed_value(build, fixed[i]) },
			       sizeof(fixed[i]));
}

#define export_rows(build, rows)                                                                   \
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)                                              \
		if (!memcmp(&(rows)[i].release, &(build)->release, sizeof((build)->release)))      \
	export_row(build, &(rows)[i].fixed, sizeof((rows)[i].fixed))

void fake_export_latency(struct fake_python *fake)
{
	static const CPYTHON_ROW(struct latency_layout) latency_rows[] = {
#include "runtime/cpython/rows/latency.inc"
	};
	struct cpython_build *build = (struct cpython_build *)fake->interpreter.notes;

	export_rows(build, latency_rows);
	memcpy(fake->bytes + (fake->instance.anchor - FAKE_BASE), &build->exports,
	       MIN(sizeof(build->exports), fake->layout->runtime_interpreters));
}

void fake_export_objects(struct fake_python *fake)
{
	static const CPYTHON_ROW(struct cpython_object_layout) object_rows[] = {
#include "runtime/cpython/rows/object.inc"
	};
	struct cpython_build *build = (struct cpython_build *)fake->interpreter.notes;

	export_rows(build, object_rows);
}

struct fake_python *fake_python_new(struct cpython_release release)
{
	struct fake_python *fake = xcalloc(1, sizeof(*fake));
	struct cpython_build *build = (struct cpython_build *)fake->interpreter.notes;
	bool untested;

	build->release = release;
	build->version = 3 << 24 | release.minor << 16 | NEWEST_MICRO << 8;
	export_rows(build, rows);
	fake->interpreter.ops = &cpython_ops;
	fake->interpreter.layout.kind = RUNTIME_CPYTHON;
	if (cpython_layout_derive(build, &fake->interpreter.layout.cpython, &untested) || untested)
		abort();
	fake->layout = &fake->interpreter.layout.cpython;

	fake->next_free = FAKE_BASE;
	fake->instance.interpreter = &fake->interpreter;
	fake->instance.memory.read = memory_of_fake;
	fake->instance.anchor = allocate(fake, 4096);
	fake->interpreter_state = allocate(fake, STATE_SIZE);
	fake_put(fake, fake->instance.anchor + fake->layout->runtime_interpreters,
		 fake->interpreter_state, 8);
	if (fake->layout->interpreter_code_generation)
		fake_put(fake, fake->interpreter_state + fake->layout->interpreter_code_generation,
			 1, 4);

	fake->resolver = resolver_new(&(struct resolver_options){ .full_filenames = true });
	fake->host.read = on_read;
	fake->host.emit = on_emit;
	fake->host.context = fake;
	fake->host.walk.instance = 1;
	fake->host.walk.anchor = fake->instance.anchor;
	fake->host.walk.layout = fake->interpreter.layout;
	return fake;
}

void fake_python_free(struct fake_python *fake)
{
	resolver_forget(fake->resolver, &fake->instance);
	resolver_free(fake->resolver);
	free(fake);
}

static uint64_t write_str(struct fake_python *fake, uint64_t object, const char *text)
{
	const struct cpython_layout *layout = fake->layout;

	fake_put(fake, object + layout->str_length, strlen(text), 8);
	fake_put(fake, object + layout->str_length + 8, ~0ULL, 8);
	fake_put(fake, object + layout->str_state, FAKE_COMPACT_ASCII << layout->str_kind_shift, 4);
	for (size_t i = 0; text[i]; i++)
		fake_put(fake, object + layout->str_ascii_data + i, text[i], 1);
	return object;
}

static uint64_t new_str(struct fake_python *fake, const char *text)
{
	return write_str(fake, allocate(fake, fake->layout->str_ascii_data + NAME_SPACE), text);
}

static uint64_t new_line_table(struct fake_python *fake)
{
	uint32_t minor = cpython_build(&fake->interpreter)->release.minor;
	uint64_t object = allocate(fake, fake->layout->bytes_data + 2);

	fake_put(fake, object + fake->layout->bytes_size, 2, 8);
	fake_put(fake, object + fake->layout->bytes_data,
		 minor >= 11   ? 0x02ef
		 : minor == 10 ? 0x0110
			       : 0x0100,
		 2);
	return object;
}

uint64_t fake_code(struct fake_python *fake, const char *name, uint32_t line)
{
	const struct cpython_layout *layout = fake->layout;
	uint64_t code = allocate(fake, CPYTHON_CODE_MAX), text = new_str(fake, name);

	fake_put(fake, code + layout->code_name, text, 8);
	fake_put(fake, code + layout->code_file, new_str(fake, "fake.py"), 8);
	fake_put(fake, code + layout->code_lines, new_line_table(fake), 8);
	fake_put(fake, code + layout->code_first_line, line, 4);
	if (layout->code_qualname)
		fake_put(fake, code + layout->code_qualname, text, 8);
	if (layout->code_version) {
		fake_put(fake, code + layout->code_version, ++fake->next_version, 4);
		fake_put(fake, code + layout->code_frame_words, FRAME_WORDS, 4);
	}
	return code;
}

void fake_code_replace(struct fake_python *fake, uint64_t code, const char *name)
{
	const struct cpython_layout *layout = fake->layout;
	uint64_t generation = fake->interpreter_state + layout->interpreter_code_generation;

	write_str(fake, get(fake, code + layout->code_name), name);
	if (layout->code_version)
		fake_put(fake, code + layout->code_version, ++fake->next_version, 4);
	if (layout->interpreter_code_generation)
		fake_put(fake, generation, get(fake, generation) + 1, 8);
}

struct fake_thread fake_thread(struct fake_python *fake)
{
	const struct cpython_layout *layout = fake->layout;
	uint64_t head = fake->interpreter_state + layout->interpreter_threads;
	struct fake_thread thread = { .state = allocate(fake, CPYTHON_THREAD_MAX) };

	thread.id = thread.state << 16;
	fake_put(fake, thread.state + layout->thread_id, thread.id, 8);
	fake_put(fake, thread.state + layout->thread_interpreter, fake->interpreter_state, 8);
	fake_put(fake, thread.state + layout->thread_next, get(fake, head), 8);
	fake_put(fake, head, thread.state, 8);
	if (layout->thread_status)
		fake_put(fake, thread.state + layout->thread_status, layout->status_gilstate, 4);
	if (layout->thread_cframe)
		fake_put(fake, thread.state + layout->thread_cframe, allocate(fake, 32), 8);
	return thread;
}

static uint64_t push_frame(struct fake_python *fake, struct fake_thread *thread)
{
	const size_t size = 8 * FRAME_WORDS;

	if (!fake->layout->thread_chunk)
		return allocate(fake, size);
	if (!thread->chunk || thread->top + size > thread->chunk + CHUNK_SIZE) {
		uint64_t chunk = allocate(fake, CHUNK_SIZE);

		fake_put(fake, chunk, thread->chunk, 8);
		thread->top = chunk + (thread->chunk ? CHUNK_HEADER : FIRST_FRAME);
		thread->chunk = chunk;
	}
	thread->top += size;
	fake_put(fake, thread->state + fake->layout->thread_chunk, thread->chunk, 8);
	fake_put(fake, thread->state + fake->layout->thread_chunk + 8, thread->top, 8);
	return thread->top - size;
}

static void link_frame(struct fake_python *fake, struct fake_thread *thread, uint64_t frame)
{
	const struct cpython_layout *layout = fake->layout;

	fake_put(fake, frame + layout->frame_previous, thread->leaf, 8);
	thread->leaf = frame;
	if (layout->thread_frame)
		fake_put(fake, thread->state + layout->thread_frame, frame, 8);
	else
		fake_put(fake,
			 get(fake, thread->state + layout->thread_cframe) + layout->cframe_frame,
			 frame, 8);
}

uint64_t fake_call(struct fake_python *fake, struct fake_thread *thread, uint64_t code, bool from_c)
{
	const struct cpython_layout *layout = fake->layout;
	uint64_t frame = push_frame(fake, thread);

	from_c |= !thread->leaf;
	if (layout->frame_is_entry) {
		fake_put(fake, frame + layout->frame_is_entry, from_c, 1);
	} else if (layout->frame_owner && from_c) {
		link_frame(fake, thread, allocate(fake, CPYTHON_FRAME_MAX));
		fake_put(fake, thread->leaf + layout->frame_owner, layout->owner_entry, 1);
	}
	fake_put(fake, frame + layout->frame_code, code, 8);
	if (layout->frame_index_unit)
		fake_put(fake, frame + layout->frame_instruction, 2, 4);
	else
		fake_put(fake, frame + layout->frame_instruction, code + layout->code_bytecode + 2,
			 8);
	link_frame(fake, thread, frame);
	return frame;
}

enum loss fake_walk(struct fake_python *fake, uint64_t thread_id, struct sample *sample)
{
	struct walk *walk = &fake->host.walk;

	fake->reads = fake->described = 0;
	*sample = (struct sample){ 0 };
	walk_begin(walk, 0, fake->tid, fake->time_ns);
	walk->sample.trigger = TRIGGER_CPU;
	walk->thread_pointer = thread_id;
	walk_runtime(walk);
	return walk->loss
		       ?: resolver_take_sample(fake->resolver, &fake->instance, &walk->sample,
					       sample);
}
