#include "source/requests/names.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define LABEL_SETS_MAX 4096

/* A template with several variables in one segment could otherwise be tried in countless ways. */
#define MATCH_STEPS_MAX 4096
#define MATCH_VARIABLES_MAX 16

#define HEX_ID_MIN 8
#define WORD_MAX 31

static void name_free(void *name)
{
	free(((struct request_name *)name)->marker);
	free(name);
}

static void labels_free(void *labels)
{
	labels_release(labels);
	free(labels);
}

void request_names_release(struct request_names *names)
{
	table_release(&names->by_text, name_free);
	table_release(&names->labels, labels_free);
	serial_cache_release(&names->label_hashes);
}

static bool is_named(const void *name, const void *text)
{
	return !strcmp(((const struct request_name *)name)->text, text);
}

/* NULL if it is new, and there is no room. */
static const struct request_name *intern(struct request_names *names, const char *text,
					 bool has_room)
{
	uint64_t hash = hash_text(text, 0);
	struct request_name *name = table_find(&names->by_text, hash, is_named, text);
	char *bracketed;

	if (name || !has_room)
		return name;
	name = xmalloc(sizeof(*name) + strlen(text) + 1);
	memcpy(name->text, text, strlen(text) + 1);
	bracketed = xasprintf("[request %s]", text);
	name->marker = frame_copy(&(struct frame){ bracketed, .subject = text, .kind = FRAME_MARKER,
						   .marker = MARKER_REQUEST });
	free(bracketed);
	table_insert(&names->by_text, hash, name);
	return name;
}

const struct request_name *request_name_plain(struct request_names *names, const char *text)
{
	return intern(names, text, names->by_text.count < NAMES_MAX)
		       ?: intern(names, "(other)", true);
}

/* A client may send any word as its method. */
static const char *known_method(const char *method)
{
	static const char *const methods[] = { "GET",  "POST",	  "PUT",   "DELETE",  "PATCH",
					       "HEAD", "OPTIONS", "QUERY", "CONNECT", "TRACE" };

	for (size_t at = 0; at < ARRAY_SIZE(methods); at++)
		if (!strcmp(method, methods[at]))
			return methods[at];
	return "OTHER";
}

const struct request_name *request_name_of_route(struct request_names *names, const char *method,
						 const char *route)
{
	char *text = xmalloc(sizeof("OPTIONS ") + strlen(route));
	const struct request_name *name;

	stpcpy(stpcpy(stpcpy(text, known_method(method)), " "), route);
	name = request_name_plain(names, text);
	free(text);
	return name;
}

/* A word may have a digit or two, as "v2" and "oauth2" do. An address or a token is no word. */
static bool is_like_id(const char *segment, size_t length)
{
	size_t digits = 0, letters = 0;

	for (size_t at = 0; at < length; at++) {
		digits += !!isdigit((unsigned char)segment[at]);
		letters += !!isalpha((unsigned char)segment[at]);
	}
	return digits > 2 || (digits && !letters) || length > WORD_MAX ||
	       memchr(segment, '@', length) ||
	       (length >= HEX_ID_MIN && strspn(segment, "0123456789abcdefABCDEF-") >= length);
}

static char *path_without_ids(const char *method, const char *path)
{
	char *text = xmalloc(strlen(method) + strlen(path) + 3);
	char *to = stpcpy(stpcpy(text, method), *path ? " " : " /");

	while (*path) {
		size_t length = strcspn(path, "/");

		to = is_like_id(path, length) ? stpcpy(to, "*") : mempcpy(to, path, length);
		path += length;
		if (*path)
			*to++ = *path++;
	}
	*to = '\0';
	return text;
}

const struct request_name *request_name_of_path(struct request_names *names, const char *method,
						const char *path)
{
	char *text = path ? path_without_ids(known_method(method), path) : NULL;
	size_t before = names->by_text.count;
	const struct request_name *name =
		text ? intern(names, text, names->paths < PATH_NAMES_MAX) : NULL;

	names->paths += names->by_text.count - before;
	free(text);
	return name ?: request_name_of_route(names, method, "(other)");
}

struct labels *request_name_labels(struct request_names *names, const struct request_name *name,
				   struct labels *labels)
{
	struct labels *named;
	uintptr_t hash;

	if (!serial_cache_find(&names->label_hashes, labels->serial, &hash)) {
		hash = labels_hash(labels);
		serial_cache_put(&names->label_hashes, &labels->serial, hash);
	}
	hash ^= hash_number((uintptr_t)name);
	named = table_find(&names->labels, hash, NULL, NULL);
	if (named)
		return named;
	if (names->labels.count == LABEL_SETS_MAX)
		table_release(&names->labels, labels_free);
	named = xcalloc(1, sizeof(*named));
	labels_set_all(named, labels);
	labels_set_text(named, LABEL_REQUEST, name->text);
	table_insert(&names->labels, hash, named);
	return named;
}

/* Where the variable that starts at `route` ends, or NULL if none does. */
static const char *variable_end(const char *route)
{
	const char *end = *route == '<'	  ? strchr(route, '>')
			  : *route == '{' ? strchr(route, '}')
					  : NULL;

	return end ? end + 1 : NULL;
}

static bool variable_is(const char *start, const char *end, const char *kind)
{
	size_t length = strlen(kind);

	if ((size_t)(end - start) < length + 3)
		return false;
	if (*start == '<')
		return !strncmp(start + 1, kind, length) && strchr(":(", start[1 + length]);
	return end[-2 - (ssize_t)length] == ':' && !strncmp(end - 1 - length, kind, length);
}

/* The most characters of the path that the variable can take. */
static size_t variable_reach(const char *start, const char *end, const char *path)
{
	if (variable_is(start, end, "path"))
		return strlen(path);
	if (variable_is(start, end, "int"))
		return strspn(path, "0123456789");
	if (variable_is(start, end, "uuid"))
		return strspn(path, "0123456789abcdefABCDEF-");
	return strcspn(path, "/");
}

static bool route_fits(const char *route, const char *path)
{
	struct choice {
		const char *route, *path; /* after the variable, and where it starts */
		size_t taken;
	} choices[MATCH_VARIABLES_MAX];
	size_t depth = 0;

	for (int steps = 0; steps < MATCH_STEPS_MAX; steps++) {
		const char *end = variable_end(route);

		if (!end && *route == *path) {
			if (!*route++)
				return true;
			path++;
			continue;
		}
		if (end && depth < MATCH_VARIABLES_MAX)
			choices[depth++] =
				(struct choice){ end, path, variable_reach(route, end, path) + 1 };
		while (depth && !--choices[depth - 1].taken)
			depth--;
		if (!depth)
			return false;
		route = choices[depth - 1].route;
		path = choices[depth - 1].path + choices[depth - 1].taken;
	}
	return false;
}

const char *routes_match(const name_list *routes, const char *path)
{
	vec_for_each(routes, route)
		if (route_fits(*route, path))
			return *route;
	return NULL;
}
