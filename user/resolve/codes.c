#include "resolve/codes.h"

#include <string.h>

#include "resolve/filenames.h"

/*
 * In bytes, for each process. One that makes new code without end gets [unknown] for most of it,
 * and takes neither memory nor time from the others.
 */
static const struct budget_terms code_terms = { .at_once = 24 << 20, .per_second = 64 << 10 };

#define FUNCTION_OVERHEAD 400

/* One for each distinct function, however many CPUs and forked workers have met it. */
struct function {
	/* A frame is mostly found where it was the last time. */
	uint32_t last_offset;
	struct frame *last_frame;

	struct code *code;
	const char *file;    /* a suffix of the code's path */
	struct table frames; /* by line */
	uint64_t hash;
	size_t users;
};

struct codes {
	VEC(struct function **) slots; /* by CPU */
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
	table_release(&codes->functions, function_free);
	filenames_release(&codes->filenames);
	free(codes);
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

static size_t lines_size(const struct code *code)
{
	return code->lines.count * sizeof(*code->lines.items);
}

static bool function_matches(const void *item, const void *key)
{
	const struct function *one = item, *other = key;
	const struct code *a = one->code, *b = other->code;

	return same_text(a->name, b->name) && same_text(a->short_name, b->short_name) &&
	       same_text(a->path, b->path) && same_text(one->file, other->file) &&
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

void codes_put(struct codes *codes, struct instance *instance, const struct raw_code *raw,
	       size_t size)
{
	struct code *code = decode(instance, raw, size);
	unsigned int cpu = raw->cpu;
	struct function **place, *old;

	while (codes->slots.count <= cpu)
		vec_push(&codes->slots, NULL);
	if (!codes->slots.items[cpu])
		codes->slots.items[cpu] = xcalloc(CODE_SLOTS, sizeof(struct function *));
	place = &codes->slots.items[cpu][raw->slot % CODE_SLOTS];

	old = *place;
	*place = code ? function_get(codes, instance, code) : NULL;
	if (old && !--old->users) {
		table_remove(&codes->functions, old->hash, old);
		function_free(old);
	}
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

static struct frame *function_frame(struct function *function, uint32_t offset)
{
	function->last_offset = offset;
	function->last_frame = line_frame(function, line_at(function->code, offset), 0);
	return function->last_frame;
}

struct frame *codes_frame(struct codes *codes, unsigned int cpu, uint64_t value)
{
	uint32_t slot = CODE_SLOT(value), offset = value;
	struct function *function;

	if (cpu >= codes->slots.count || !codes->slots.items[cpu] || slot >= CODE_SLOTS)
		return &frame_unknown;
	function = codes->slots.items[cpu][slot];
	if (!function)
		return &frame_unknown;
	if (value & (CODE_COMPILED | CODE_INLINED))
		return line_frame(function, line_at(function->code, offset),
				  FRAME_JIT | (value & CODE_INLINED ? FRAME_INLINED : 0));
	if (function->last_frame && function->last_offset == offset)
		return function->last_frame;
	return function->code->hidden ? NULL : function_frame(function, offset);
}

struct frame *codes_compiled_frame(struct codes *codes, unsigned int cpu, uint64_t value, bool leaf)
{
	struct frame *frame = codes_frame(codes, cpu, value);

	if (!frame || frame == &frame_unknown)
		return frame;
	return line_frame(codes->slots.items[cpu][CODE_SLOT(value)], leaf ? 0 : frame->line,
			  FRAME_JIT);
}
