#include "resolve/codes.h"

#include <string.h>

#include "base/text.h"
#include "resolve/filenames.h"

/*
 * In bytes, for each process. One that makes new code without end gets [unknown] for most of it,
 * and takes neither memory nor time from the others.
 */
static const struct budget_terms code_terms = { .at_once = 24 << 20, .per_second = 64 << 10 };

#define FUNCTION_OVERHEAD 400
#define JIT_MARKS (CODE_COMPILED | CODE_INLINED)

/* One for each distinct function, however many CPUs and forked workers have met it. */
struct function {
	struct code *code;
	const char *file;    /* a suffix of the code's path */
	struct table frames; /* by line */
	uint64_t hash;
	size_t users;
};

/* Mirrors one of the kernel's. */
struct slot {
	struct function *function;
	int pid; /* for whom it was filled */

	/* A frame is mostly found where it was the last time. */
	uint32_t last_offset;
	struct frame *last_frame;
};

struct codes {
	VEC(struct slot *) slots; /* by CPU */
	struct table visits; /* by pid: a uint64_t, with a bit for each CPU's number modulo 64 */
	struct table functions;
	struct filenames filenames;
	bool full_filenames;
};

struct codes *codes_new(bool full_filenames)
{
	struct codes *codes = xcalloc(1, sizeof(*codes));

	codes->full_filenames = full_filenames;
	return codes;
}

static void function_free(void *item)
{
	struct function *function = item;

	table_release(&function->frames, free);
	code_free(function->code);
	free(function);
}

void codes_free(struct codes *codes)
{
	vec_for_each(&codes->slots, slots)
		free(*slots);
	vec_release(&codes->slots);
	table_release(&codes->visits, free);
	table_release(&codes->functions, function_free);
	filenames_release(&codes->filenames);
	free(codes);
}

static size_t lines_size(const struct code *code)
{
	return code->lines.count * sizeof(*code->lines.items);
}

static bool function_matches(const void *item, const void *key)
{
	const struct function *one = item, *other = key;
	const struct code *a = one->code, *b = other->code;

	return text_same(a->name, b->name) && text_same(a->short_name, b->short_name) &&
	       text_same(a->path, b->path) && text_same(one->file, other->file) &&
	       a->first_line == b->first_line && a->lines.count == b->lines.count &&
	       (!a->lines.count || !memcmp(a->lines.items, b->lines.items, lines_size(a)));
}

static size_t code_size(const struct code *code)
{
	return strlen(code->name) + strlen(code->short_name ?: "") + strlen(code->path ?: "") +
	       code->lines.capacity * sizeof(*code->lines.items);
}

static struct function *function_get(struct codes *codes, struct instance *instance,
				     struct code *code)
{
	struct function key = { .code = code, .file = code->path }, *function;

	if (code->path && !codes->full_filenames)
		key.file = filenames_shorten(&codes->filenames, instance, code->path);
	key.hash = hash_text(code->name, hash_text(code->path, code->first_line));
	if (code->lines.count)
		key.hash = hash_bytes(code->lines.items, lines_size(code), key.hash);

	function = table_find(&codes->functions, key.hash, function_matches, &key);
	if (function) {
		code_free(code);
	} else {
		instance->code_budget.spent += FUNCTION_OVERHEAD + code_size(code);
		function = xmemdup(&key, sizeof(key));
		table_insert(&codes->functions, key.hash, function);
	}
	function->users++;
	return function;
}

static struct code *decode(struct instance *instance, const struct raw_code *raw, size_t size)
{
	if (!instance || instance->process.problem ||
	    !budget_remains(&instance->code_budget, code_terms))
		return NULL;
	/* Fetching what the kernel left behind takes time, also if the function proves a known one.
	 */
	for (size_t part = 0; part < CODE_PARTS; part++)
		if (!raw->parts[part].copied)
			instance->code_budget.spent += MIN(raw->parts[part].size, 4 << 20) / 8;
	return instance->interpreter->ops->decode(instance, raw,
						  size - offsetof(struct raw_code, data));
}

static void slot_fill(struct codes *codes, struct slot *slot, struct function *function, int pid)
{
	struct function *old = slot->function;

	*slot = (struct slot){ .function = function, .pid = pid };
	if (old && !--old->users) {
		table_remove(&codes->functions, old->hash, old);
		function_free(old);
	}
}

static void note_visit(struct codes *codes, int pid, unsigned int cpu)
{
	uint64_t *cpus = table_find(&codes->visits, hash_number(pid), NULL, NULL);

	if (!cpus) {
		cpus = xcalloc(1, sizeof(*cpus));
		table_insert(&codes->visits, hash_number(pid), cpus);
	}
	*cpus |= 1ULL << cpu % 64;
}

void codes_put(struct codes *codes, struct instance *instance, const struct raw_code *raw,
	       size_t size)
{
	struct code *code = decode(instance, raw, size);
	int pid = code ? instance->process.pid : 0;
	unsigned int cpu = raw->cpu;

	while (codes->slots.count <= cpu)
		vec_push(&codes->slots, NULL);
	if (!codes->slots.items[cpu])
		codes->slots.items[cpu] = xcalloc(CODE_SLOTS, sizeof(struct slot));
	slot_fill(codes, &codes->slots.items[cpu][raw->slot % CODE_SLOTS],
		  code ? function_get(codes, instance, code) : NULL, pid);
	if (code)
		note_visit(codes, pid, cpu);
}

void codes_forget(struct codes *codes, int pid)
{
	uint64_t *cpus = table_find(&codes->visits, hash_number(pid), NULL, NULL);

	if (!cpus)
		return;
	for (size_t cpu = 0; cpu < codes->slots.count; cpu++) {
		struct slot *slots = *cpus >> cpu % 64 & 1 ? codes->slots.items[cpu] : NULL;

		for (size_t at = 0; slots && at < CODE_SLOTS; at++)
			if (slots[at].pid == pid)
				slot_fill(codes, &slots[at], NULL, 0);
	}
	table_remove(&codes->visits, hash_number(pid), cpus);
	free(cpus);
}

static uint32_t line_at(const struct code *code, uint32_t offset)
{
	ssize_t run;

	if (offset == OFFSET_NOT_STARTED)
		return code->first_line;
	if (offset == OFFSET_UNKNOWN)
		return 0;
	run = line_table_find(&code->lines, offset);
	return run < 0 ? 0 : code->lines.items[run].line;
}

static struct frame *line_frame(struct function *function, uint32_t line, uint8_t flags)
{
	const struct code *code = function->code;
	uint64_t hash = hash_number((uint64_t)flags << 32 | line);
	struct frame *frame = table_find(&function->frames, hash, NULL, NULL);

	if (!frame) {
		frame = xmalloc(sizeof(*frame));
		*frame = (struct frame){
			.kind = FRAME_PYTHON,
			.name = code->name,
			.short_name = code->short_name,
			.file = function->file,
			.path = code->path,
			.line = line,
			.flags = flags,
			.first_line = code->first_line,
		};
		table_insert(&function->frames, hash, frame);
	}
	return frame;
}

static struct slot *slot_of(const struct codes *codes, unsigned int cpu, uint64_t value)
{
	if (cpu >= codes->slots.count || !codes->slots.items[cpu] || CODE_SLOT(value) >= CODE_SLOTS)
		return NULL;
	return &codes->slots.items[cpu][CODE_SLOT(value)];
}

/* Apart, so that the common case has no registers to save. */
static __attribute__((noinline)) struct frame *slot_frame(struct slot *slot, uint64_t value)
{
	struct function *function = slot ? slot->function : NULL;
	uint32_t offset = value;

	if (!function)
		return &frame_unknown;
	if (value & JIT_MARKS)
		return line_frame(function, line_at(function->code, offset),
				  FRAME_JIT | (value & CODE_INLINED ? FRAME_INLINED : 0));
	if (function->code->hidden)
		return NULL;
	slot->last_offset = offset;
	slot->last_frame = line_frame(function, line_at(function->code, offset), 0);
	return slot->last_frame;
}

struct frame *codes_frame(struct codes *codes, unsigned int cpu, uint64_t value)
{
	struct slot *slot = slot_of(codes, cpu, value);

	if (slot && slot->last_frame && slot->last_offset == (uint32_t)value &&
	    !(value & JIT_MARKS))
		return slot->last_frame;
	return slot_frame(slot, value);
}

struct frame *codes_compiled_frame(struct codes *codes, unsigned int cpu, uint64_t value, bool leaf)
{
	struct frame *frame = codes_frame(codes, cpu, value);

	if (!frame || frame == &frame_unknown)
		return frame;
	return line_frame(slot_of(codes, cpu, value)->function, leaf ? 0 : frame->line, FRAME_JIT);
}
