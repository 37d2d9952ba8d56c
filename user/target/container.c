#include "target/container.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/vec.h"

#define HEX "0123456789abcdef"
#define DIGITS "0123456789"
#define GENERATED "bcdfghjklmnpqrstvwxz" DIGITS /* Kubernetes leaves out the vowels */
#define POD_NAME_MAX 63
#define POD_SUFFIX_LENGTH 5
#define DEPTH_MAX 32
#define CANDIDATES_SHOWN 6

/*
 * A container's cgroup is its id, bare or after its engine's name, and systemd adds ".scope".
 * The monitors of CRI-O and Podman, in "crio-conmon-ID" and "libpod-conmon-ID", are not in it.
 */
static const char *container_id_in(const char *name)
{
	size_t length = strlen(name) - (text_ends_with(name, ".scope") ? strlen(".scope") : 0);
	const char *id;

	if (length < CONTAINER_ID_LENGTH || strstr(name, "conmon"))
		return NULL;
	id = name + length - CONTAINER_ID_LENGTH;
	if (strspn(id, HEX) != CONTAINER_ID_LENGTH || (id > name && !strchr("-:", id[-1])))
		return NULL;
	return id;
}

/* "podUID", or systemd's "kubepods-burstable-podUID.slice". A static pod's uid has no dashes. */
static void take_pod(const char *name, struct placement *placement)
{
	const char *uid = text_starts_with(name, "pod") ? name : strstr(name, "-pod");
	size_t length;

	if (!uid)
		return;
	uid = strchr(uid, 'd') + 1;
	length = strspn(uid, HEX "-_");
	if ((length != 36 && length != 32) || (uid[length] && uid[length] != '.'))
		return;
	for (size_t i = 0; i < length; i++)
		placement->pod[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
	placement->pod[length] = '\0';
}

void placement_of_cgroup(const char *cgroup, struct placement *placement)
{
	char *copy = xstrdup(cgroup ?: ""), *rest = copy, *name;

	memset(placement, 0, sizeof(*placement));
	while ((name = strsep(&rest, "/"))) {
		const char *id = container_id_in(name);

		take_pod(name, placement);
		if (id) {
			memcpy(placement->container, id, CONTAINER_ID_LENGTH);
			/* What lies above is the engine's unit, and not the container's. */
			placement->unit[0] = '\0';
		} else if (text_ends_with(name, ".service") || text_ends_with(name, ".scope")) {
			snprintf(placement->unit, sizeof(placement->unit), "%s", name);
		}
	}
	free(copy);
}

/* Cuts off what follows the last `separator`, if that is `least` to `most` of these characters. */
static bool cut_last_part(char *name, char separator, const char *characters, size_t least,
			  size_t most)
{
	char *part = strrchr(name, separator);
	size_t length = part ? strlen(part + 1) : 0;

	if (!part || part == name || length < least || length > most ||
	    strspn(part + 1, characters) != length)
		return false;
	*part = '\0';
	return true;
}

/*
 * A StatefulSet adds -ORDINAL. The others add five random characters, before which a Deployment
 * puts its template's hash and a CronJob its minute. A long name is cut short before those five.
 */
char *workload_of_pod(const char *pod)
{
	char *name = xstrdup(pod),
	     *cut = name + MIN(strlen(name), POD_NAME_MAX - POD_SUFFIX_LENGTH);

	if (cut_last_part(name, '-', GENERATED, POD_SUFFIX_LENGTH, POD_SUFFIX_LENGTH)) {
		cut_last_part(name, '-', GENERATED, 6, 10);
	} else if (strlen(name) == POD_NAME_MAX && strspn(cut, GENERATED) == POD_SUFFIX_LENGTH) {
		*cut = '\0';
		cut_last_part(name, '-', GENERATED, 1, 10);
	} else {
		cut_last_part(name, '-', DIGITS, 1, 4);
	}
	return name;
}

/* systemd-run makes up a name such as run-u42, run-r1f3c or run-p812-i813 for each command. */
static bool is_transient(const char *name)
{
	const char *rest = text_starts_with(name, "run-") ? name + strlen("run-") : "";

	return *rest && strchr("upr", *rest) && strpbrk(rest, DIGITS) &&
	       !rest[1 + strspn(rest + 1, HEX "-i")];
}

/* worker@1 and worker@2 are replicas, but uwsgi@shop and uwsgi@blog are two services. */
char *service_of_unit(const char *unit)
{
	char *name;

	if (!text_ends_with(unit, ".service") || text_starts_with(unit, "user@"))
		return NULL;
	name = xstrndup(unit, strlen(unit) - strlen(".service"));
	cut_last_part(name, '@', DIGITS, 1, NAME_MAX);
	if (*name && !is_transient(name))
		return name;
	free(name);
	return NULL;
}

struct search {
	bool (*matches)(const char *name, const char *wanted);
	const char *wanted;
	VEC(char *) found;
};

/* What lies below a match is part of it. */
static void search_below(struct search *search, const char *path, int depth)
{
	DIR *directory = depth < DEPTH_MAX ? opendir(path) : NULL;
	struct dirent *entry;

	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		char *child;

		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;
		child = xasprintf("%s/%s", path, entry->d_name);
		if (search->matches(entry->d_name, search->wanted)) {
			vec_push(&search->found, child);
		} else {
			search_below(search, child, depth + 1);
			free(child);
		}
	}
	closedir(directory);
}

static int alphabetically(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A line for each of the first few, for free(). */
static char *list_candidates(struct search *search, const char *root)
{
	char *text = xstrdup("");

	vec_sort(&search->found, alphabetically);
	for (size_t i = 0; i < search->found.count && i <= CANDIDATES_SHOWN; i++) {
		const char *path = search->found.items[i],
			   *id = container_id_in(text_basename(path));
		char *before = text, *shown = text_printable(id ?: path + strlen(root));

		text = xasprintf("%s\n  %.*s", before, id ? CONTAINER_ID_LENGTH : PATH_MAX,
				 i < CANDIDATES_SHOWN ? shown : "...");
		free(shown);
		free(before);
	}
	return text;
}

static char *find_one(struct search *search, const char *root, const char *what, const char *remedy,
		      struct error *error)
{
	char *path = NULL, *candidates;

	search_below(search, root, 0);
	if (search->found.count == 1) {
		path = search->found.items[--search->found.count];
	} else if (!search->found.count) {
		error_format(
			error,
			"no running %s matches '%s'\n`pybpf ps` shows where each Python process runs.",
			what, search->wanted);
	} else {
		candidates = list_candidates(search, root);
		error_format(error, "'%s' is ambiguous: it matches %zu %ss%s\n%s", search->wanted,
			     search->found.count, what, candidates, remedy);
		free(candidates);
	}
	vec_for_each(&search->found, found)
		free(*found);
	vec_release(&search->found);
	return path;
}

static bool is_container(const char *name, const char *prefix)
{
	const char *id = container_id_in(name);

	return id && text_starts_with(id, prefix);
}

char *container_find(const char *root, const char *id_prefix, struct error *error)
{
	/* Kubernetes writes "containerd://ID". */
	const char *scheme = strstr(id_prefix, "://");
	struct search search = { .matches = is_container,
				 .wanted = scheme ? scheme + 3 : id_prefix };

	if (!*search.wanted || search.wanted[strspn(search.wanted, HEX)]) {
		error_format(
			error,
			"'%s' is not a container id\nGive its first hexadecimal digits. For a name: docker inspect -f '{{.Id}}' NAME",
			id_prefix);
		return NULL;
	}
	return find_one(&search, root, "container", "Give more of the id.", error);
}

/* systemd puts an underscore before a name that could be taken for a controller's file. */
static bool is_unit(const char *name, const char *wanted)
{
	name += *name == '_' && *wanted != '_';
	if (!text_starts_with(name, wanted))
		return false;
	return name[strlen(wanted)] ? !strcmp(name + strlen(wanted), ".service")
				    : strchr(wanted, '.') != NULL;
}

char *unit_find(const char *root, const char *name, struct error *error)
{
	struct search search = { .matches = is_unit, .wanted = name };

	return find_one(&search, root, "unit", "Give one of them to --cgroup.", error);
}
