#include "runtime/cpython/routes.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "runtime/cpython/program.h"

#define ROUTES_MAX 8192
#define TABLES_MAX 4096
#define ROUTE_CHARACTERS 512
#define WRAPPERS_MAX 32

/* A list of routes, any of which may include another list. */
struct route_table {
	char *prefix;
	address_list routes;
	size_t next;
};

struct reader {
	const struct program *program;
	const struct cpython_heap *heap;
	name_list *routes;
	VEC(struct route_table) open; /* the innermost is last */
	size_t tables;
};

/* Adds one route, or includes the table that it leads to. */
typedef void route_fn(struct reader *reader, const char *prefix, uint64_t route);

/* Follows attributes, as in "router.routes". */
static uint64_t reach(const struct reader *reader, uint64_t object, const char *path)
{
	char *copy = xstrdup(path), *rest = copy;

	while (rest && object)
		object = cpython_attribute(reader->heap, object, strsep(&rest, "."));
	free(copy);
	return object;
}

static char *reach_text(const struct reader *reader, uint64_t object, const char *path)
{
	return cpython_text(reader->heap, reach(reader, object, path), ROUTE_CHARACTERS);
}

/* With a list, the text is a prefix of its routes. Frees the text, which may be NULL. */
static void add(struct reader *reader, const char *prefix, char *text, uint64_t list)
{
	struct route_table table = { .prefix = text ? xasprintf("%s%s", prefix, text) : NULL };

	free(text);
	if (!table.prefix)
		return;
	if (!list && reader->routes->count < ROUTES_MAX) {
		vec_push(reader->routes, table.prefix);
	} else if (list && reader->tables++ < TABLES_MAX) {
		cpython_items(reader->heap, list, ROUTES_MAX, &table.routes);
		vec_push(&reader->open, table);
	} else {
		free(table.prefix);
	}
}

static void read_table(struct reader *reader, const char *prefix, uint64_t list, route_fn *take)
{
	if (list)
		add(reader, "", xstrdup(prefix), list);
	while (reader->open.count) {
		struct route_table *table = &reader->open.items[reader->open.count - 1];

		if (table->next < table->routes.count) {
			take(reader, table->prefix, table->routes.items[table->next++]);
			continue;
		}
		free(table->prefix);
		vec_release(&table->routes);
		reader->open.count--;
	}
}

/* The parenthesis that closes the group, or NULL. */
static const char *group_end(const char *at)
{
	for (int depth = 0; *at; at++) {
		if (*at == '\\' && at[1])
			at++;
		else if (*at == '(')
			depth++;
		else if (*at == ')' && !--depth)
			return at;
	}
	return NULL;
}

char *route_of_regex(const char *regex)
{
	char *route = xcalloc(strlen(regex) + 1, 1), *to = route;

	for (const char *at = regex + (*regex == '^'); *at; at++) {
		const char *end = text_starts_with(at, "(?P<") ? group_end(at) : NULL;

		if (end) {
			to = mempcpy(to, at + 3, MIN(strcspn(at, ">"), (size_t)(end - at)) - 2);
			at = end;
		} else if (!strcmp(at, "$") || !strcmp(at, "\\Z")) {
			break;
		} else if (*at == '\\' && ispunct((unsigned char)at[1])) {
			*to++ = *++at;
		} else if (!strchr("\\()[]{}|*+?", *at)) {
			*to++ = *at;
		} else {
			free(route);
			return NULL;
		}
	}
	return route;
}

/* What Django calls a URLconf is a list, a module, or a module's name. */
static uint64_t django_patterns(const struct reader *reader, uint64_t urlconf)
{
	char *name = cpython_text(reader->heap, urlconf, ROUTE_CHARACTERS);

	if (name)
		urlconf = program_module(reader->program, name);
	free(name);
	return reach(reader, urlconf, "urlpatterns") ?: urlconf;
}

static void take_django(struct reader *reader, const char *prefix, uint64_t route)
{
	char *regex = reach_text(reader, route, "pattern._regex");
	char *text = reach_text(reader, route, "pattern._route");

	if (!text && regex)
		text = route_of_regex(regex);
	free(regex);
	add(reader, prefix, text, django_patterns(reader, reach(reader, route, "urlconf_name")));
}

static void take_starlette(struct reader *reader, const char *prefix, uint64_t route)
{
	uint64_t included = reach(reader, route, "original_router.routes");
	uint64_t mounted = reach(reader, route, "_base_app");
	char *path = reach_text(reader, route, included ? "include_context.prefix" : "path");

	if (mounted)
		included =
			reach(reader, mounted, "routes") ?: reach(reader, mounted, "router.routes");
	if (mounted && !included && path) {
		add(reader, prefix, xasprintf("%s/{path:path}", path), 0);
		free(path);
		return;
	}
	add(reader, prefix, path, included);
}

/* The resources of a nested application have had its prefix added. */
static void take_aiohttp(struct reader *reader, const char *prefix, uint64_t route)
{
	uint64_t nested = reach(reader, route, "_app._router._resources");

	add(reader, "",
	    nested ? xstrdup("")
		   : reach_text(reader, route, "_formatter") ?: reach_text(reader, route, "_path"),
	    nested);
}

static void take_werkzeug(struct reader *reader, const char *prefix, uint64_t route)
{
	add(reader, prefix, reach_text(reader, route, "rule"), 0);
}

/* Werkzeug tries fixed text before a variable, and the variable that takes slashes last. */
static int by_fixed_text(const void *a, const void *b)
{
	const char *one = *(char *const *)a, *other = *(char *const *)b;

	return (int)strcspn(other, "<") - (int)strcspn(one, "<")
		       ?: !!strstr(one, "<path:") - !!strstr(other, "<path:")
		       ?: !!strstr(other, "<int:") - !!strstr(one, "<int:")
		       ?: strcmp(one, other);
}

static void read_werkzeug(struct reader *reader, uint64_t rules_by_endpoint)
{
	entry_list endpoints = { 0 };

	cpython_entries(reader->heap, rules_by_endpoint, ROUTES_MAX, &endpoints);
	vec_for_each(&endpoints, endpoint)
		read_table(reader, "", endpoint->value, take_werkzeug);
	vec_sort(reader->routes, by_fixed_text);
	vec_release(&endpoints);
}

static uint64_t wrapped_by(const struct reader *reader, uint64_t middleware)
{
	uint64_t inner = reach(reader, middleware, "app") ?: reach(reader, middleware, "application")
								   ?: reach(reader, middleware, "wsgi_app");
	uint64_t self;

	program_callable_code(reader->program, inner, &self);
	return self;
}

void cpython_routes(const struct instance *instance, uint64_t application, name_list *routes)
{
	struct program program = program_open(instance);
	struct reader reader = { &program, program.heap, .routes = routes };
	uint64_t urlconf = reach(&reader, program_module(&program, "django.conf"),
				 "settings._wrapped.ROOT_URLCONF");

	for (int depth = 0; application && !routes->count && depth < WRAPPERS_MAX; depth++) {
		read_werkzeug(&reader, reach(&reader, application, "url_map._rules_by_endpoint"));
		read_table(&reader, "", reach(&reader, application, "router.routes"),
			   take_starlette);
		read_table(&reader, "", reach(&reader, application, "_router._resources"),
			   take_aiohttp);
		application = wrapped_by(&reader, application);
	}
	if (!routes->count)
		read_table(&reader, "/", django_patterns(&reader, urlconf), take_django);
	vec_release(&reader.open);
	program_close(&program);
}
