#include "model/labels.h"

#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"

static void labels_set(struct labels *labels, const char *key, const char *text, int64_t number)
{
	struct label label = { xstrdup(key), text ? xstrdup(text) : NULL, number }, *place;
	size_t at = 0;

	vec_reserve(&labels->list, labels->list.count + 1);
	while (at < labels->list.count && strcmp(labels->list.items[at].key, key) < 0)
		at++;
	place = &labels->list.items[at];
	if (at < labels->list.count && !strcmp(place->key, key)) {
		free(place->key);
		free(place->text);
	} else {
		memmove(place + 1, place, (labels->list.count++ - at) * sizeof(*place));
	}
	*place = label;
	labels->serial = 0;
}

void labels_set_text(struct labels *labels, const char *key, const char *text)
{
	labels_set(labels, key, text, 0);
}

void labels_set_number(struct labels *labels, const char *key, int64_t number)
{
	labels_set(labels, key, NULL, number);
}

void labels_set_all(struct labels *labels, const struct labels *from)
{
	vec_for_each(&from->list, label)
		labels_set(labels, label->key, label->text, label->number);
}

const struct label *labels_find(const struct labels *labels, const char *key)
{
	vec_for_each(&labels->list, label)
		if (!strcmp(label->key, key))
			return label;
	return NULL;
}

void labels_remove(struct labels *labels, const char *key)
{
	struct label *label = (struct label *)labels_find(labels, key);

	if (!label)
		return;
	free(label->key);
	free(label->text);
	memmove(label, label + 1,
		(labels->list.items + --labels->list.count - label) * sizeof(*label));
	labels->serial = 0;
}

const char *labels_service(const struct labels *labels)
{
	const struct label *label = labels_find(labels, LABEL_SERVICE);

	return label && label->text ? label->text : "unknown";
}

const char *labels_replica(const struct labels *labels, char buffer[static LABEL_REPLICA_MAX])
{
	const struct label *pod = labels_find(labels, LABEL_POD);
	const struct label *unit = labels_find(labels, LABEL_UNIT);

	if (pod && pod->text)
		return pod->text;
	if (!unit || !unit->text || !strchr(unit->text, '@') ||
	    !text_ends_with(unit->text, ".service"))
		return "";
	snprintf(buffer, LABEL_REPLICA_MAX, "%.*s", (int)(strlen(unit->text) - strlen(".service")),
		 unit->text);
	return buffer;
}

void labels_release(struct labels *labels)
{
	vec_for_each(&labels->list, label) {
		free(label->key);
		free(label->text);
	}
	vec_release(&labels->list);
	labels->serial = 0;
}

bool labels_equal(const struct labels *one, const struct labels *other)
{
	if (one->list.count != other->list.count)
		return false;
	for (size_t i = 0; i < one->list.count; i++) {
		const struct label *x = &one->list.items[i], *y = &other->list.items[i];

		if (x->number != y->number || strcmp(x->key, y->key) != 0 ||
		    !text_same(x->text, y->text))
			return false;
	}
	return true;
}

uint64_t labels_hash(const struct labels *labels)
{
	uint64_t hash = 0;

	vec_for_each(&labels->list, label)
		hash = hash_text(label->text, hash_text(label->key, hash + label->number));
	return hash;
}
