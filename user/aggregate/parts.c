#include "aggregate/parts.h"

#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "model/library.h"
#include "model/stack.h"

/* A request's first and last periods may each have no sample, and a few samples are lost. */
#define SLACK_PERIODS 3
#define SLACK_ONE_IN 20

static size_t site_index(const struct stack *stack)
{
	size_t at = 0;

	while (at < stack->depth &&
	       (stack->frames[at]->kind != FRAME_PYTHON || frame_in_library(stack->frames[at])))
		at++;
	return at;
}

const struct frame *stack_site(const struct stack *stack)
{
	size_t at = site_index(stack);

	return at < stack->depth ? stack->frames[at] : NULL;
}

/* The way to the site counts too. A stack that is all in libraries is a site of its own. */
static uint64_t site_hash(const struct stack *stack)
{
	size_t site = site_index(stack);
	uint64_t hash = 1;

	for (size_t at = site < stack->depth ? site : 0; at < stack->depth; at++)
		if (site == stack->depth || !frame_in_library(stack->frames[at]))
			hash = hash_text(stack->frames[at]->name, hash + stack->frames[at]->line);
	return hash;
}

static bool same_kind(const struct request_part *one, const struct request_part *other)
{
	return !strcmp(one->what, other->what) && text_same(one->peer, other->peer);
}

/* Cuts `kept` where the two part on their ways from the site to the leaf. */
static void keep_common(struct stack *kept, const struct stack *other)
{
	size_t mine = site_index(kept), theirs = site_index(other);

	if (mine == kept->depth || theirs == other->depth)
		return;
	while (mine && theirs &&
	       frame_same_function(kept->frames[mine - 1], other->frames[theirs - 1]))
		mine--, theirs--;
	for (size_t at = 0; at < mine; at++)
		free(kept->frames[at]);
	kept->depth -= mine;
	memmove(kept->frames, kept->frames + mine, kept->depth * sizeof(struct frame *));
}

/* A stack that only came with a count gives way to one that time was spent in. */
static void merge(struct request_part *into, const struct request_part *part)
{
	if (into->site == part->site && !into->duration_ns && part->duration_ns) {
		stack_release(&into->stack);
		into->stack = stack_copy(&part->stack);
	} else if (into->site == part->site &&
		   part->duration_ns * SLACK_ONE_IN > into->duration_ns) {
		keep_common(&into->stack, &part->stack);
	}
	into->duration_ns += part->duration_ns;
	into->count += part->count;
}

/* Its own, or in a full list the shortest of its kind. */
static struct request_part *find_place(const part_list *parts, const struct request_part *part)
{
	struct request_part *shortest = NULL;

	vec_for_each(parts, each) {
		if (!same_kind(each, part))
			continue;
		if (each->site == part->site)
			return each;
		if (!shortest || each->duration_ns < shortest->duration_ns)
			shortest = each;
	}
	return parts->count < PARTS_MAX ? NULL : shortest;
}

void parts_add(part_list *parts, const struct request_part *part)
{
	struct request_part added = *part, *place;

	added.site = part->site ?: site_hash(&part->stack);
	place = find_place(parts, &added);
	if (!place && parts->count >= PARTS_MAX) {
		added.peer = NULL;
		place = find_place(parts, &added);
	}
	if (place && place->site != added.site && added.duration_ns > place->duration_ns) {
		stack_release(&place->stack);
		place->stack = stack_copy(&added.stack);
		place->site = added.site;
	}
	if (place)
		return merge(place, &added);
	added.peer = added.peer ? xstrdup(added.peer) : NULL;
	added.stack = stack_copy(&part->stack);
	vec_push(parts, added);
}

void parts_shorten(part_list *parts, const char *what, uint64_t duration_ns)
{
	size_t kept = 0;

	vec_for_each(parts, part) {
		uint64_t taken_ns =
			strcmp(part->what, what) ? 0 : MIN(part->duration_ns, duration_ns);

		duration_ns -= taken_ns;
		part->duration_ns -= taken_ns;
		if (part->duration_ns || part->count) {
			parts->items[kept++] = *part;
			continue;
		}
		free(part->peer);
		stack_release(&part->stack);
	}
	parts->count = kept;
}

void parts_release(part_list *parts)
{
	vec_for_each(parts, part) {
		free(part->peer);
		stack_release(&part->stack);
	}
	vec_release(parts);
}

static int longest_first(const void *a, const void *b)
{
	const struct request_part *one = a, *other = b;

	return (one->duration_ns < other->duration_ns) - (one->duration_ns > other->duration_ns)
		       ?: (one->count < other->count) - (one->count > other->count);
}

static part_list by_kind(const part_list *parts)
{
	part_list sites = { 0 }, kinds = { 0 };

	vec_for_each(parts, part)
		vec_push(&sites, *part);
	vec_sort(&sites, longest_first);
	vec_for_each(&sites, site) {
		size_t at = 0;

		while (at < kinds.count && !same_kind(&kinds.items[at], site))
			at++;
		if (at == kinds.count) {
			vec_push(&kinds, *site);
			continue;
		}
		kinds.items[at].duration_ns += site->duration_ns;
		kinds.items[at].count += site->count;
		if (!kinds.items[at].stack.depth)
			kinds.items[at].stack = site->stack;
	}
	vec_release(&sites);
	return kinds;
}

part_list parts_fit(const part_list *parts, uint64_t duration_ns, uint64_t slack_ns)
{
	part_list fitted = by_kind(parts);
	uint64_t seen_ns = 0, left_ns = duration_ns;

	vec_for_each(&fitted, part)
		seen_ns += part->duration_ns;
	if (!seen_ns || seen_ns + slack_ns < duration_ns) {
		vec_push(&fitted, (struct request_part){ PART_UNKNOWN,
							 .duration_ns = duration_ns - seen_ns });
	} else {
		vec_for_each(&fitted, part) {
			part->duration_ns =
				(unsigned __int128)part->duration_ns * duration_ns / seen_ns;
			left_ns -= part->duration_ns;
		}
		fitted.items[0].duration_ns += left_ns;
	}
	vec_sort(&fitted, longest_first);
	return fitted;
}

part_list parts_of_request(const part_list *parts, uint64_t duration_ns, uint64_t period_ns)
{
	return parts_fit(
		parts, duration_ns,
		MIN(SLACK_PERIODS * period_ns + duration_ns / SLACK_ONE_IN, duration_ns / 2));
}
