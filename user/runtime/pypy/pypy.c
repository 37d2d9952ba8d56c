#include "runtime/pypy/pypy.h"

#include "base/text.h"
#include "runtime/pypy/build.h"
#include "runtime/pypy/code_list.h"
#include "runtime/pypy/lines.h"
#include "runtime/pypy/recognise.h"

#define NAME_SHOWN_MAX 4096

static char *text_of(const struct pypy_text *text)
{
	return text->bytes ? text_printable_bytes(text->bytes, MIN(text->size, NAME_SHOWN_MAX))
			   : NULL;
}

static struct code *code_of(const struct instance *instance, const struct pypy_function *function)
{
	const struct pypy_text *parts = function->parts;
	struct code *code = xcalloc(1, sizeof(*code));

	code->name = text_of(&parts[parts[CODE_QUALNAME].bytes ? CODE_QUALNAME : CODE_NAME]);
	code->short_name = parts[CODE_QUALNAME].bytes ? text_of(&parts[CODE_NAME]) : NULL;
	code->path = text_of(&parts[CODE_FILE]);
	code->first_line = function->first_line;
	if (parts[CODE_LINES].bytes)
		pypy_lines_decode(pypy_build(instance->interpreter)->positions,
				  parts[CODE_LINES].bytes, parts[CODE_LINES].size, code->first_line,
				  &code->lines);
	return code;
}

/* The record has either all the parts that the build has, or only an id in place of an address. */
static struct code *pypy_decode(struct instance *instance, const struct raw_code *raw, size_t size)
{
	struct pypy_function copied = { .first_line = raw->first_line };
	const struct pypy_function *found;
	size_t used = 0;

	if (!raw->parts[CODE_NAME].copied) {
		found = pypy_code_list_find(instance, raw->identity.address);
		return found ? code_of(instance, found) : NULL;
	}
	for (size_t part = 0; part < CODE_PARTS; part++) {
		if (!raw->parts[part].copied)
			continue;
		if (raw->parts[part].size > size - used)
			return NULL;
		copied.parts[part] = (struct pypy_text){ raw->data + used, raw->parts[part].size };
		used += raw->parts[part].size;
	}
	return code_of(instance, &copied);
}

static uint64_t pypy_translate(struct instance *instance, const struct raw_sample *sample,
			       uint64_t word)
{
	uint64_t slot = WORD_VALUE(word) >> 32 << 32;

	return WORD(WORD_CODE, sample->flags & PYPY_LINES_UNSURE ? slot | OFFSET_UNKNOWN : word);
}

static int pypy_threads(const struct instance *instance, runtime_thread_list *threads)
{
	const struct pypy_layout *layout = &instance->interpreter->layout.pypy;
	const size_t next = offsetof(struct pypy_thread, next);
	uint64_t state = memory_word(&instance->memory, instance->anchor + next);

	for (int count = 0; state && state != instance->anchor; count++) {
		uint64_t words[PYPY_THREAD_MAX / 8];

		if (count == THREADS_MAX)
			return -ELOOP;
		if (memory_read(&instance->memory, state, words, layout->thread_span) ||
		    (int32_t)words[0] != PYPY_THREAD_READY)
			break;
		vec_push(threads, (struct runtime_thread){ state, words[layout->thread_id / 8] });
		state = words[next / 8];
	}
	return 0;
}

const struct runtime_ops pypy_ops = {
	.name = "PyPy",
	.recognise = pypy_recognise,
	.find_eval = pypy_find_eval,
	.check = pypy_check,
	.decode = pypy_decode,
	.translate = pypy_translate,
	.threads = pypy_threads,
	.release = pypy_code_list_release,
};
