#include "binary/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

/* libiberty declares an xmemdup() of its own. */
#define xmemdup libiberty_xmemdup
#include <libiberty/demangle.h>
#undef xmemdup

#include "base/text.h"

#define SYMBOL_MAX 2048
#define NAME_MAX_LENGTH 1024

struct name {
	char text[NAME_MAX_LENGTH + 1];
	size_t length;
	jmp_buf full;
};

/* A short symbol can stand for an exponentially long name, so stopping means jumping out. */
static void append(const char *text, size_t length, void *context)
{
	struct name *name = context;
	size_t taken = MIN(length, NAME_MAX_LENGTH - name->length);

	if (taken) /* an empty name in a Rust symbol comes as NULL */
		memcpy(name->text + name->length, text, taken);
	name->length += taken;
	name->text[name->length] = '\0';
	if (taken < length)
		longjmp(name->full, 1);
}

/* Rust's older symbols are also valid C++, so it has the first try. */
static bool expand(const char *symbol, struct name *name)
{
	if (setjmp(name->full))
		return true;
	name->length = 0;
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, name))
		return name->length;
	name->length = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append, name) && name->length;
}

/* The parts and copies that a compiler makes of a function are still that function. */
static void strip_suffixes(char *symbol)
{
	static const char *const suffixes[] = { "@",	  ".cold",	 ".part.",
						".isra.", ".constprop.", ".lto_priv.",
						".llvm.", ".localalias", ".__uniq.",
						".warm" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *found = strstr(symbol, suffixes[i]);

		if (found && found != symbol)
			*found = '\0';
	}
}

/* Cython spells a scope as its length, its name and "_". Returns what follows one, or NULL. */
static const char *cython_scope(const char *text, const char **name, size_t *length)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	*length = strtoul(text, &end, 10);
	*name = end;
	return *length < SYMBOL_MAX && strlen(end) > *length + 1 && end[*length] == '_'
		       ? end + *length + 1
		       : NULL;
}

/* Skips the packages and the module: up to the one that the file is named after, or else one. */
static const char *cython_skip_module(const char *text, const char *library)
{
	const char *name, *first = NULL, *found = NULL;
	size_t length, wanted = strcspn(library, ".");

	while ((text = cython_scope(text, &name, &length))) {
		first = first ? first : text;
		if (length == wanted && !strncmp(name, library, length))
			found = text;
	}
	return found ? found : first;
}

/*
 * Most functions have a serial number in front, so "3sum_all" may be sum_all or sum.all. What
 * is left must start with a number if it is a wrapper; otherwise a class has a capital.
 */
static bool cython_is_scope(const char *kind, const char *name, const char *rest)
{
	if (!strcmp(kind, "f_") || isdigit((unsigned char)*rest))
		return true;
	return !strcmp(kind, "pf_") && isupper((unsigned char)name[name[0] == '_']);
}

static char *cython_name(const char *text, const char *library, bool *wrapper)
{
	static const char *const kinds[] = { "pw_", "pf_", "f_", "gb_" };
	const char *kind = NULL, *name, *rest;
	char *result, *end;
	size_t length;

	/* A function of fused types has a prefix for each: __pyx_fuse_0_1__pyx_f_... */
	if (text_starts_with(text, "__pyx_fuse_"))
		text = strstr(text + 1, "__pyx_");
	if (!text || !text_starts_with(text, "__pyx_"))
		return NULL;
	text += strlen("__pyx_");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (text_starts_with(text, kinds[i]))
			kind = kinds[i];
	text = kind ? cython_skip_module(text + strlen(kind), library) : NULL;
	if (!text)
		return NULL;

	result = end = xmalloc(strlen(text) + 1);
	while ((rest = cython_scope(text, &name, &length)) && cython_is_scope(kind, name, rest)) {
		end = mempcpy(end, name, length);
		*end++ = '.';
		text = rest;
	}
	name = text + strspn(text, "0123456789");
	name = *name ? name : text;
	memcpy(end, name, strlen(name) + 1);
	*wrapper = !strcmp(kind, "pw_");
	return result;
}

char *demangle(const char *symbol, const char *library, bool *wrapper)
{
	char *bare = xstrndup(symbol, SYMBOL_MAX), *result;
	const char *plain = bare;
	struct name name;

	*wrapper = false;
	strip_suffixes(bare);
	if (bare[0] == '_' && (bare[1] == 'Z' || bare[1] == 'R') && expand(bare, &name))
		plain = name.text;
	result = cython_name(plain, library, wrapper);
	if (!result)
		result = xstrndup(plain, NAME_MAX_LENGTH);
	free(bare);
	return result;
}
