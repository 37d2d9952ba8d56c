#include "tests/unit/fake_pypy.h"

#include <stdio.h>
#include <string.h>

#include "runtime/pypy/build.h"
#include "runtime/pypy/pypy.h"

#define THREAD_ID 0x7f0000001000
#define CODE_HANDLES 256 /* from the anchor */
#define CODE_LINES_COUNT 16
#define STUB_SIZE 200

static const struct pypy_layout fake_layout = {
	.codemap = 128,
	.gil = 64,
	.compiler = { -4096, 1024 },
	.collector = { -2048, 1024 },
	.thread_span = 80,
	.thread_id = 56,
	.thread_context = 64,
	.thread_stack = 72,
	.context_frame = 16,
	.frame_type = 8,
	.frame_span = 40,
	.frame_token = 8,
	.frame_back = 16,
	.frame_instruction = 24,
	.frame_code = 32,
	.reference_type = 16,
	.reference_forced = 16,
	.code_type = 24,
	.code_span = 48,
	.code_id = 8,
	.code_first_line = 16,
	.code_parts = { [CODE_NAME] = 24, [CODE_FILE] = 32, [CODE_LINES] = 40 },
	.string_type = 32,
};

static int read_fake(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct fake_pypy *fake =
		(void *)((char *)memory - offsetof(struct fake_pypy, instance.memory));

	fake->reads++;
	if (size > FAKE_PYPY_SIZE || address - FAKE_PYPY_BASE > FAKE_PYPY_SIZE - size)
		return -EFAULT;
	memcpy(to, fake->bytes + (address - FAKE_PYPY_BASE), size);
	return 0;
}

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	return !memory_read(&((struct fake_pypy *)context)->instance.memory, address, to, size);
}

static void on_emit(void *context, const void *record, size_t size)
{
	struct fake_pypy *fake = context;

	resolver_take_code(fake->resolver, &fake->instance, record, size);
}

static void put_bytes(struct fake_pypy *fake, uint64_t address, const void *bytes, size_t size)
{
	if (address - FAKE_PYPY_BASE > FAKE_PYPY_SIZE - size)
		abort();
	memcpy(fake->bytes + (address - FAKE_PYPY_BASE), bytes, size);
}

void fake_pypy_put(struct fake_pypy *fake, uint64_t address, uint64_t value)
{
	put_bytes(fake, address, &value, sizeof(value));
}

uint64_t fake_pypy_get(struct fake_pypy *fake, uint64_t address)
{
	return memory_word(&fake->instance.memory, address);
}

uint64_t fake_pypy_allocate(struct fake_pypy *fake, size_t size)
{
	fake->next_free += roundup(size, 8);
	return fake->next_free - roundup(size, 8);
}

static uint64_t make(struct fake_pypy *fake, const void *bytes, size_t size)
{
	uint64_t address = fake_pypy_allocate(fake, size);

	put_bytes(fake, address, bytes, size);
	return address;
}

#define make_words(fake, ...)                                                                      \
	make(fake, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static uint64_t make_string(struct fake_pypy *fake, const void *bytes, size_t size)
{
	uint64_t string = make_words(fake, fake_layout.string_type, 0, size);

	make(fake, bytes, size);
	return string;
}

uint64_t fake_pypy_code(struct fake_pypy *fake, const char *name, uint64_t id, size_t index)
{
	uint8_t table[CODE_LINES_COUNT][2];
	uint64_t text, file, lines, code;

	for (size_t at = 0; at < CODE_LINES_COUNT; at++)
		memcpy(table[at], (uint8_t[]){ 2, 1 }, 2);
	text = make_string(fake, name, strlen(name));
	file = make_string(fake, "/f.py", 5);
	lines = make_string(fake, table, sizeof(table));
	code = make_words(fake, fake_layout.code_type, id, 1, text, file, lines);
	fake_pypy_put(fake, fake->handles + PYPY_ARRAY_ITEMS + 8 * index,
		      make_words(fake, 0, code));
	return code;
}

struct fake_pypy *fake_pypy_new(void)
{
	struct fake_pypy *fake = xcalloc(1, sizeof(*fake));
	const struct pypy_build build = { .code_handles = CODE_HANDLES };
	uint64_t anchor = FAKE_PYPY_BASE;

	fake->interpreter.ops = &pypy_ops;
	fake->interpreter.layout = (struct layout){ .kind = RUNTIME_PYPY, .pypy = fake_layout };
	memcpy(fake->interpreter.notes, &build, sizeof(build));
	fake->layout = &fake->interpreter.layout.pypy;
	fake->instance.interpreter = &fake->interpreter;
	fake->instance.memory.read = read_fake;
	fake->instance.anchor = anchor;

	fake->next_free = anchor + CODE_HANDLES + 8;
	fake->handles = make_words(fake, 0, FAKE_PYPY_HANDLES);
	fake_pypy_allocate(fake, 8UL * FAKE_PYPY_HANDLES);
	fake_pypy_put(fake, anchor + CODE_HANDLES, fake->handles);
	for (char at = 0; at < FAKE_PYPY_FUNCTIONS; at++)
		fake->codes[+at] = fake_pypy_code(fake, (char[]){ (char)('a' + at), 0 },
						  fake_pypy_id((char)('a' + at)), at);
	fake->context = make_words(fake, 0, 0, 0);
	fake->thread = make_words(fake, PYPY_THREAD_READY, 0, anchor, anchor, 0, 0, 0, THREAD_ID,
				  fake->context, 0);
	put_bytes(fake, anchor,
		  &(struct pypy_thread){ PYPY_THREAD_HEAD, .previous = fake->thread, fake->thread },
		  sizeof(struct pypy_thread));

	fake->resolver = resolver_new(&(struct resolver_options){ .full_filenames = true });
	fake->host.read = on_read;
	fake->host.emit = on_emit;
	fake->host.context = fake;
	fake->host.walk.instance = 1;
	fake->host.walk.anchor = anchor;
	fake->host.walk.thread_pointer = THREAD_ID;
	fake->host.walk.layout = fake->interpreter.layout;
	return fake;
}

void fake_pypy_free(struct fake_pypy *fake)
{
	resolver_forget(fake->resolver, &fake->instance);
	resolver_free(fake->resolver);
	pypy_ops.release(&fake->instance);
	free(fake);
}

/* Addresses only grow, so a new block is the last of each level. */
uint64_t fake_pypy_block(struct fake_pypy *fake, uint32_t size, int levels,
			 const struct fake_span *spans)
{
	uint64_t start = fake_pypy_allocate(fake, size), table = fake->next_free, block, node;
	size_t count = 0;

	for (; spans[count].name; count++) {
		const struct fake_span *span = &spans[count];
		size_t end = count + 1;

		while (spans[end].name && spans[end].depth > span->depth)
			end++;
		make_words(fake, fake_pypy_id(span->name), span->start, span->stop,
			   end * SPAN_WORDS);
	}
	block = make(fake, &(struct pypy_block){ size, count * SPAN_WORDS, table },
		     sizeof(struct pypy_block));
	node = make(fake, &(struct pypy_node){ .key = start, block }, sizeof(struct pypy_node));
	for (int level = 0; level < levels; level++) {
		size_t link = offsetof(struct pypy_node, next) + 8UL * level;
		uint64_t last = fake->instance.anchor + fake_layout.codemap;

		while (fake_pypy_get(fake, last + link))
			last = fake_pypy_get(fake, last + link);
		fake_pypy_put(fake, last + link, node);
	}
	return start;
}

uint64_t fake_pypy_stub(struct fake_pypy *fake, char name)
{
	uint64_t stub = fake_pypy_block(fake, STUB_SIZE, 1, fake_spans({ '-', 0, 0, STUB_SIZE }));

	fake_pypy_put(fake, stub, fake->context);
	fake_pypy_put(fake, stub + 8, fake->codes[name - 'a']);
	return stub;
}

void fake_pypy_write_return(struct fake_pypy *fake, uint64_t address)
{
	put_bytes(fake, address, "\x48\x81\xc4\xb8\0\0\0\xc3", 8);
}

/* The distances are those in the code of PyPy 7.3.11 and 7.3.15. */
void fake_pypy_write_call(struct fake_pypy *fake, uint64_t address, uint64_t target, bool raised)
{
	put_bytes(fake, address + 16, "\x49\xbb", 2);
	fake_pypy_put(fake, address + 18, target + 0x2140);
	put_bytes(fake, address + 26, "\x4c\x89\x5d\x20\x4d\x8d\x9b\xc0\xde\xff\xff\x41\xff\xd3",
		  14);
	put_bytes(fake, address + 88, "\x48\x89\xc7\x48\x8b\xb5\x48\x01\0\0", 10);
	put_bytes(fake, address + 154, "\xeb\x04\x48\x8b\x40\x48\x48\x83\x7d\x10\0", 11);
	put_bytes(fake, address + 181, raised ? "\x49\x8b\x13\x49" : "\x49\x83\x3b\0", 4);
}

static uint64_t push_entry(struct fake_pypy *fake, uint64_t kind, uint64_t value)
{
	uint64_t top = fake->thread + fake_layout.thread_stack;
	uint64_t next = fake_pypy_get(fake, top), entry = make_words(fake, next, value, kind);

	fake_pypy_put(fake, top, entry);
	return entry;
}

static void push_frame(struct fake_pypy *fake, char name, uint32_t line)
{
	uint64_t top = fake->context + fake_layout.context_frame, back = fake_pypy_get(fake, top);
	uint64_t frame = make_words(fake, fake_layout.frame_type, 0, back, 2UL * (line - 1),
				    fake->codes[name - 'a']);

	fake_pypy_put(fake, top, frame);
}

uint64_t fake_pypy_interpret(struct fake_pypy *fake, char name, uint32_t line)
{
	push_frame(fake, name, line);
	return push_entry(fake, ENTRY_INTERPRETED, fake_pypy_id(name));
}

void fake_pypy_run(struct fake_pypy *fake, uint64_t address)
{
	fake->host.walk.pc = address;
	fake->host.walk.sp = fake_pypy_allocate(fake, 8);
	push_entry(fake, ENTRY_COMPILED, fake->host.walk.sp);
}

void fake_pypy_call_from(struct fake_pypy *fake, uint64_t address)
{
	push_entry(fake, ENTRY_COMPILED, make_words(fake, address) + 8);
}

void fake_pypy_hide_frame(struct fake_pypy *fake)
{
	fake_pypy_put(fake, fake->context + fake_layout.context_frame,
		      make_words(fake, fake_layout.reference_type, 0, 0));
}

void fake_pypy_unwind(struct fake_pypy *fake)
{
	fake_pypy_put(fake, fake->context + fake_layout.context_frame, 0);
	fake_pypy_put(fake, fake->thread + fake_layout.thread_stack, 0);
	fake->host.walk.pc = fake->host.walk.sp = 0;
}

static void print_frame(FILE *out, const struct frame *frame)
{
	fputs(frame->name, out);
	if (frame->line)
		fprintf(out, ":%u", frame->line);
	if (frame->flags & (FRAME_JIT | FRAME_INLINED))
		fputs(frame->flags & FRAME_INLINED ? "/i" : "/j", out);
}

const char *fake_pypy_walk(struct fake_pypy *fake)
{
	struct walk *walk = &fake->host.walk;
	struct sample sample = { 0 };
	FILE *out = fmemopen(fake->text, sizeof(fake->text), "w");

	*fake->text = '\0';
	fake->reads = 0;
	walk_begin(walk, 0, 0, 0);
	walk_runtime(walk);
	fake->loss = walk->loss
			     ?: resolver_take_sample(fake->resolver, &fake->instance, &walk->sample,
						     &sample);
	for (size_t at = sample.stack.depth; at--;) {
		print_frame(out, sample.stack.frames[at]);
		fputs(at ? " " : "", out);
	}
	fclose(out);
	return fake->text;
}
