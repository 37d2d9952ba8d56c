#include "runtime/cpython/startup.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "runtime/cpython/object.h"

#define VARIABLES_MAX 8192
#define VALUE_MAX 8192

static uint64_t main_module(const struct cpython_heap *heap, const char *name)
{
	address_list interpreters = { 0 };
	uint64_t module;

	cpython_interpreters(heap, &interpreters);
	module = interpreters.count ? cpython_module(heap, interpreters.items[0], name) : 0;
	vec_release(&interpreters);
	return module;
}

static void cut_suffix(char *text, const char *suffix)
{
	if (text && text_ends_with(text, suffix))
		text[strlen(text) - strlen(suffix)] = '\0';
}

/* `-m` gives __main__ a spec of that name; a directory or a zip file gives one named __main__. */
char *cpython_main_name(const struct instance *instance)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	uint64_t module = main_module(&heap, "__main__");
	uint64_t spec = cpython_attribute(&heap, module, "__spec__");
	char *name = cpython_text(&heap, cpython_attribute(&heap, spec, "name"), NAME_MAX), *file;

	cut_suffix(name, ".__main__");
	if (name && strcmp(name, "__main__"))
		return name;
	file = cpython_text(&heap, cpython_attribute(&heap, module, "__file__"), PATH_MAX);
	if (name)
		cut_suffix(file, "/__main__.py");
	free(name);
	name = file && *file != '<' ? xstrdup(text_basename(file)) : NULL;
	free(file);
	return name;
}

/* The content of a bytes object of `least` to `most` bytes, with a NUL after it, for free(). */
static char *read_bytes(const struct cpython_heap *heap, uint64_t object, size_t least, size_t most)
{
	const struct cpython_layout *layout = &heap->instance->interpreter->layout.cpython;
	uint64_t size = cpython_word(heap, object + layout->bytes_size);
	char *bytes;

	if (size < least || size > most || cpython_kind(heap, object, NULL) != OBJECT_BYTES)
		return NULL;
	bytes = xcalloc(size + 1, 1);
	if (!memory_read(&heap->instance->memory, object + layout->bytes_data, bytes, size))
		return bytes;
	free(bytes);
	return NULL;
}

/* posix.environ is the dict of bytes behind os.environ. No other value in it is read. */
char *cpython_variable(const struct instance *instance, const char *name)
{
	struct cpython_heap heap = cpython_heap_of(instance);
	uint64_t dict = cpython_attribute(&heap, main_module(&heap, "posix"), "environ");
	entry_list entries = { 0 };
	char *value = NULL;

	cpython_entries(&heap, dict, VARIABLES_MAX, &entries);
	for (size_t at = 0; !value && at < entries.count; at++) {
		char *key = read_bytes(&heap, entries.items[at].key, strlen(name), strlen(name));

		if (text_same(key, name))
			value = read_bytes(&heap, entries.items[at].value, 0, VALUE_MAX);
		free(key);
	}
	vec_release(&entries);
	return value;
}
