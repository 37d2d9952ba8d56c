#include "source/requests/near.h"

#include <ctype.h>
#include <string.h>

#define SUGGESTIONS 5
#define COMPARED_MAX 64

struct candidate {
	const char *name;
	size_t distance;
};

static const char *last_part(const char *name)
{
	const char *last = name;

	for (; *name; name++)
		if (*name == '.' || *name == ':')
			last = name + 1;
	return last;
}

/* Levenshtein's, whatever the case. */
static size_t edit_distance(const char *one, const char *other)
{
	size_t length = strnlen(other, COMPARED_MAX), row[COMPARED_MAX + 1];

	for (size_t at = 0; at <= length; at++)
		row[at] = at;
	for (; *one; one++) {
		size_t diagonal = row[0]++;

		for (size_t at = 1; at <= length; at++) {
			size_t changed = diagonal + (tolower((unsigned char)*one) !=
						     tolower((unsigned char)other[at - 1]));

			diagonal = row[at];
			row[at] = MIN(changed, MIN(row[at], row[at - 1]) + 1);
		}
	}
	return row[length];
}

static int nearest_first(const void *a, const void *b)
{
	const struct candidate *one = a, *other = b;

	return (one->distance > other->distance) - (one->distance < other->distance)
		       ?: strcmp(one->name, other->name);
}

char *names_near(const name_list *known, const char *name)
{
	const char *wanted = last_part(name);
	VEC(struct candidate) near = { 0 };
	char *text = NULL;

	vec_for_each(known, each) {
		size_t distance = edit_distance(last_part(*each), wanted);

		if (distance <= 1 + strlen(wanted) / 3 || strcasestr(*each, wanted))
			vec_push(&near, (struct candidate){ *each, distance });
	}
	vec_sort(&near, nearest_first);
	for (size_t at = 0; at < near.count && at < SUGGESTIONS; at++) {
		char *longer =
			xasprintf("%s%s%s", text ?: "", text ? ", " : "", near.items[at].name);

		free(text);
		text = longer;
	}
	vec_release(&near);
	return text;
}
