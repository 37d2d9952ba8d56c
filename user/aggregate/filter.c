#include "aggregate/filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int filter_add_pattern(struct filter *filter, const char *pattern, bool ignores,
		       struct error *error)
{
	struct filter_pattern *compiled = xmalloc(sizeof(*compiled));
	int problem = regcomp(&compiled->regex, pattern, REG_EXTENDED | REG_NOSUB);
	char why[128];

	if (problem) {
		regerror(problem, &compiled->regex, why, sizeof(why));
		free(compiled);
		return error_set(error, -EINVAL,
				 "'%s' is not a regular expression: %s\n"
				 "Put a backslash before a bracket that stands for itself.",
				 pattern, why);
	}
	compiled->ignores = ignores;
	filter->focuses |= !ignores;
	vec_push(&filter->patterns, compiled);
	return 0;
}

void filter_add_label(struct filter *filter, const char *key, const char *value)
{
	vec_push(&filter->labels, (struct label){ .key = xstrdup(key), .text = xstrdup(value) });
}

void filter_inherit_labels(struct filter *filter, const struct filter *from)
{
	size_t own = filter->labels.count;

	vec_for_each(&from->labels, label) {
		bool replaced = false;

		for (size_t i = 0; i < own; i++)
			replaced |= !strcmp(filter->labels.items[i].key, label->key);
		if (!replaced)
			filter_add_label(filter, label->key, label->text);
	}
}

static bool pattern_matches(const struct filter_pattern *pattern, const char *text)
{
	return text && !regexec(&pattern->regex, text, 0, NULL, 0);
}

unsigned int filter_judge_frame(const struct filter *filter, const struct frame *frame)
{
	unsigned int verdict = filter->focuses ? 0 : FILTER_FOCUSED;

	vec_for_each(&filter->patterns, pattern)
		if (pattern_matches(*pattern, frame->name) ||
		    pattern_matches(*pattern, frame->file))
			verdict |= (*pattern)->ignores ? FILTER_IGNORED : FILTER_FOCUSED;
	return verdict;
}

static bool wants_label(const struct filter *filter, const struct label *label)
{
	char number[24];
	const char *value = label->text ?: number;

	snprintf(number, sizeof(number), "%" PRId64, label->number);
	/* A name with brackets in it is no pattern for itself. */
	vec_for_each(&filter->labels, wanted)
		if (!strcmp(wanted->key, label->key) &&
		    (!strcmp(wanted->text, value) || !fnmatch(wanted->text, value, 0)))
			return true;
	return false;
}

static bool wants_replica(const struct filter *filter, const struct labels *labels)
{
	char buffer[LABEL_REPLICA_MAX];
	struct label replica = { .key = LABEL_SERVICE,
				 .text = (char *)labels_replica(labels, buffer) };

	return *replica.text && wants_label(filter, &replica);
}

bool filter_wants_labels(const struct filter *filter, const struct labels *labels)
{
	if (filter->no_idle && labels_find(labels, LABEL_IDLE))
		return false;
	vec_for_each(&filter->labels, wanted) {
		const struct label *label = labels_find(labels, wanted->key);

		if (!strcmp(wanted->key, LABEL_SERVICE) && wants_replica(filter, labels))
			continue;
		if (!label || !wants_label(filter, label))
			return false;
	}
	return true;
}

void filter_release(struct filter *filter)
{
	vec_for_each(&filter->patterns, pattern) {
		regfree(&(*pattern)->regex);
		free(*pattern);
	}
	vec_for_each(&filter->labels, label) {
		free(label->key);
		free(label->text);
	}
	vec_release(&filter->patterns);
	vec_release(&filter->labels);
}
