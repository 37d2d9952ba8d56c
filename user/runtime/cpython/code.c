#include "runtime/cpython/code.h"

#include <string.h>

#include "bpf/walk/cpython_fingerprint.h"
#include "runtime/cpython/build.h"
#include "runtime/cpython/lines.h"
#include "runtime/cpython/str.h"

#define NAME_MAX_CHARACTERS 4096
#define LINE_TABLE_MAX (4 << 20)

struct source {
	const struct instance *instance;
	const struct raw_code *raw;
	const uint8_t *copies[CODE_PARTS];
};

/* Whether the code object still has this part, so that what we have just read is its own. */
static bool still_owns(const struct source *source, enum code_part part)
{
	const struct cpython_layout *layout = &source->instance->interpreter->layout.cpython;
	const uint32_t offsets[CODE_PARTS] = {
		[CODE_NAME] = layout->code_name,
		[CODE_QUALNAME] = layout->code_qualname,
		[CODE_FILE] = layout->code_file,
		[CODE_LINES] = layout->code_lines,
	};

	return memory_word(&source->instance->memory,
			   source->raw->identity.address + offsets[part]) ==
	       source->raw->parts[part].object;
}

static char *take_text(const struct source *source, enum code_part index)
{
	const struct raw_code_part *part = &source->raw->parts[index];
	char *text;

	if (source->copies[index])
		return cpython_str_decode(source->copies[index], part->size, part->width);
	if (!part->object)
		return NULL;
	text = cpython_str_read(source->instance, part->object, NAME_MAX_CHARACTERS, NULL);
	if (text && still_owns(source, index))
		return text;
	free(text);
	return NULL;
}

static void take_lines(const struct source *source, struct code *code)
{
	const struct instance *instance = source->instance;
	const struct cpython_layout *layout = &instance->interpreter->layout.cpython;
	const struct raw_code_part *part = &source->raw->parts[CODE_LINES];
	uint32_t minor = cpython_build(instance->interpreter)->release.minor;
	uint8_t *table;
	uint64_t size;

	if (source->copies[CODE_LINES]) {
		cpython_lines_decode(minor, source->copies[CODE_LINES], part->size,
				     code->first_line, &code->lines);
		return;
	}
	if (memory_read(&instance->memory, part->object + layout->bytes_size, &size,
			sizeof(size)) ||
	    size > LINE_TABLE_MAX || (part->size && size != part->size))
		return;
	table = xmalloc(size);
	if (!memory_read(&instance->memory, part->object + layout->bytes_data, table, size) &&
	    still_owns(source, CODE_LINES))
		cpython_lines_decode(minor, table, size, code->first_line, &code->lines);
	free(table);
}

struct code *cpython_code_decode(struct instance *instance, const struct raw_code *raw, size_t size)
{
	struct source source = { instance, raw, { 0 } };
	struct code *code = xcalloc(1, sizeof(*code));

	for (size_t part = 0, used = 0; part < CODE_PARTS; part++) {
		if (raw->parts[part].copied && raw->parts[part].size <= size - used) {
			source.copies[part] = raw->data + used;
			used += raw->parts[part].size;
		}
	}
	code->first_line = raw->first_line;
	code->path = take_text(&source, CODE_FILE);
	code->short_name = take_text(&source, CODE_NAME);
	code->name = take_text(&source, CODE_QUALNAME);
	if (!code->name) {
		code->name = code->short_name;
		code->short_name = NULL;
	}
	if (!code->name) {
		code_free(code);
		return NULL;
	}
	take_lines(&source, code);

	/* From 3.13, a specialised call to a class pushes this shim below the real __init__. */
	code->hidden =
		code->path && !strcmp(code->path, "__init__") && !strcmp(code->name, "__init__");
	return code;
}

static bool on_read(void *memory, void *to, size_t size, __u64 address)
{
	return !memory_read(memory, address, to, size);
}

/* All code is freed at the end, and none is made in its place. */
static bool is_ending(const struct instance *instance)
{
	uint64_t offset = instance->interpreter->layout.cpython.runtime_finalizing, thread;
	int err =
		memory_read(&instance->memory, instance->anchor + offset, &thread, sizeof(thread));

	return err ? err == -ESRCH || err == -EFAULT : thread != 0;
}

/* Freed memory may still name its type, but starts with a pointer or 0 in place of a count. */
static bool is_live_code(const struct instance *instance, uint64_t address)
{
	const struct cpython_layout *layout = &instance->interpreter->layout.cpython;
	const struct memory *memory = &instance->memory;
	uint64_t references = memory_word(memory, address);
	uint64_t type = memory_word(memory, address + layout->object_type);
	uint64_t name = memory_word(memory, memory_word(memory, type + layout->type_name));

	return references && references <= UINT32_MAX && !memcmp(&name, "code", sizeof("code"));
}

enum code_fate cpython_code_fate(const struct instance *instance,
				 const struct code_identity *identity)
{
	static struct host_walk host = { .read = on_read };
	struct walk *walk = &host.walk;

	host.context = (void *)&instance->memory;
	walk->layout.cpython = instance->interpreter->layout.cpython;
	walk->cpython.last_file = 0;
	if (cpython_read_code(walk, identity->address) &&
	    cpython_fingerprint(walk) == identity->fingerprint &&
	    (!cpython_lines_are_unproved(walk) ||
	     (uint32_t)cpython_hash_lines(walk) == identity->lines))
		return CODE_REMAINS;
	if (is_ending(instance))
		return CODE_REMAINS;
	return is_live_code(instance, identity->address) ? CODE_REPLACED : CODE_FREED;
}
