#include "aggregate/shape.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/table.h"

#define NO_FRAME UINT32_MAX

/* Outermost first. */
enum root {
	ROOT_PROCESS,
	ROOT_THREAD,
	ROOT_INTERPRETER,
	ROOT_COUNT
};

static const enum marker root_markers[] = { MARKER_PROCESS, MARKER_THREAD, MARKER_INTERPRETER };

struct shaped_labels {
	uint32_t id;
	uint32_t roots[ROOT_COUNT];
};

struct shaper {
	struct profile *to;
	uint32_t *frames;	      /* by the old id */
	struct shaped_labels *labels; /* by the old id */
	VEC(uint32_t) stack;

	const struct shape *shape;
	uint8_t *owners;     /* by the old id, if the shape asks who owns the code */
	uint64_t *libraries; /* by the old id: a hash of its package's name, or 0 */
};

bool frame_is_root(const struct frame *frame)
{
	for (int root = 0; root < ROOT_COUNT; root++)
		if (frame->marker == root_markers[root])
			return true;
	return false;
}

static uint32_t root_frame(struct profile *profile, enum root root, const struct label *label)
{
	struct frame *frame;
	char number[24];
	uint32_t id;

	if (!label)
		return NO_FRAME;
	snprintf(number, sizeof(number), "%" PRId64, label->number);
	frame = marker_new(root_markers[root], label->text ?: number);
	id = profile_put_frame(profile, frame);
	free(frame);
	return id;
}

static struct shaped_labels shape_labels(struct profile *to, const struct labels *labels,
					 const struct shape *shape)
{
	const struct label *thread = labels_find(labels, LABEL_THREAD);
	const struct label *command = shape->commands ? labels_find(labels, LABEL_COMMAND) : NULL;
	const struct label *sources[ROOT_COUNT] = {
		[ROOT_PROCESS] =
			shape->processes ? command ?: labels_find(labels, LABEL_PID) : NULL,
		[ROOT_THREAD] = shape->threads ? thread ?: labels_find(labels, LABEL_TID) : NULL,
		[ROOT_INTERPRETER] = labels_find(labels, LABEL_INTERPRETER),
	};
	struct shaped_labels shaped = { .id = profile_put_labels(to, labels) };

	for (int root = 0; root < ROOT_COUNT; root++)
		shaped.roots[root] = root_frame(to, root, sources[root]);
	return shaped;
}

static bool is_marker(const struct shaper *shaper, uint32_t id)
{
	return profile_frame(shaper->to, shaper->frames[id])->kind == FRAME_MARKER;
}

/* The markers above the application's frames say whose they are, and so they stay. */
static void push_my_code(struct shaper *shaper, const uint32_t *frames, uint32_t depth)
{
	static const struct frame outside = { .name = "[outside your code]", .kind = FRAME_MARKER };
	uint32_t at = 0;

	while (at < depth && shaper->owners[frames[at]] != OWNER_APPLICATION)
		at++;
	if (depth && at == depth)
		vec_push(&shaper->stack, profile_put_frame(shaper->to, &outside));
	for (; at < depth; at++)
		if (shaper->owners[frames[at]] == OWNER_APPLICATION ||
		    is_marker(shaper, frames[at]))
			vec_push(&shaper->stack, shaper->frames[frames[at]]);
}

static void push_folded(struct shaper *shaper, const uint32_t *frames, uint32_t depth)
{
	for (uint32_t at = 0; at < depth; at++) {
		uint64_t library = shaper->libraries[frames[at]];

		if (!library || at + 1 == depth || library != shaper->libraries[frames[at + 1]])
			vec_push(&shaper->stack, shaper->frames[frames[at]]);
	}
}

/* Leaves the new stack in shaper->stack. */
static void shape_stack(struct shaper *shaper, const uint32_t *frames, uint32_t depth,
			uint32_t labels)
{
	struct shaped_labels shaped = shaper->labels[labels];

	/* A profile that was saved with roots has them already. */
	for (int root = 0; root < ROOT_COUNT && depth; root++) {
		uint32_t outermost = shaper->frames[frames[depth - 1]];

		if (profile_frame(shaper->to, outermost)->marker == root_markers[root]) {
			shaped.roots[root] = outermost;
			depth--;
		}
	}
	shaper->stack.count = 0;
	if (shaper->shape->my_code)
		push_my_code(shaper, frames, depth);
	else
		push_folded(shaper, frames, depth);
	for (int root = ROOT_COUNT - 1; root >= 0; root--)
		if (shaped.roots[root] != NO_FRAME)
			vec_push(&shaper->stack, shaped.roots[root]);
}

static void shape_samples(struct shaper *shaper, const struct profile *from)
{
	uint32_t *entries = xcalloc(profile_entry_count(from), sizeof(*entries));
	uint32_t *links = xcalloc(profile_link_count(from) + 1, sizeof(*links));

	for (size_t i = 0; i < profile_entry_count(from); i++) {
		struct profile_entry entry = *profile_entry(from, i);

		shape_stack(shaper, entry.frames, entry.depth, entry.labels);
		entry.frames = shaper->stack.items;
		entry.depth = shaper->stack.count;
		entry.labels = shaper->labels[entry.labels].id;
		entries[i] = profile_put_entry(shaper->to, &entry);
	}
	for (uint32_t id = 1; id <= profile_link_count(from); id++) {
		struct profile_link link = *profile_link(from, id);

		link.entry = entries[link.entry];
		links[id] = profile_put_link(shaper->to, &link);
	}
	for (size_t i = 0; i < profile_tick_count(from); i++) {
		struct profile_tick tick = *profile_tick(from, i);

		tick.entry = entries[tick.entry];
		tick.link = links[tick.link];
		profile_put_tick(shaper->to, &tick);
	}
	for (size_t i = 0; i < profile_event_count(from); i++) {
		struct profile_event event = *profile_event(from, i);
		uint32_t depth;

		shape_stack(shaper, event.frames, event.depth, event.labels);
		depth = shaper->stack.count;
		for (size_t at = event.depth; at < profile_event_frame_count(&event); at++)
			vec_push(&shaper->stack, shaper->frames[event.frames[at]]);
		event.frames = shaper->stack.items;
		event.depth = depth;
		event.labels = shaper->labels[event.labels].id;
		profile_put_event(shaper->to, &event);
	}
	free(entries);
	free(links);
}

static bool has_subinterpreters(const struct profile *profile)
{
	for (size_t i = 0; i < profile_labels_count(profile); i++)
		if (labels_find(profile_labels(profile, i), LABEL_INTERPRETER))
			return true;
	return false;
}

static void find_owners(struct shaper *shaper, const struct profile *profile)
{
	const struct shape *shape = shaper->shape;
	char package[PACKAGE_NAME_SIZE];

	shaper->libraries = xcalloc(profile_frame_count(profile), sizeof(*shaper->libraries));
	if (shape->my_code || shape->fold_libraries)
		shaper->owners = profile_owners(profile, &shape->ownership);
	for (size_t id = 0; shape->fold_libraries && id < profile_frame_count(profile); id++)
		if (shaper->owners[id] == OWNER_LIBRARY)
			shaper->libraries[id] =
				hash_text(frame_package(profile_frame(profile, id), package), 0);
}

struct profile *profile_reshape(const struct profile *profile, const struct shape *shape)
{
	struct shaper shaper = { .shape = shape };

	if (!shape->processes && !shape->threads && !shape->no_lines && !shape->my_code &&
	    !shape->fold_libraries && !has_subinterpreters(profile))
		return NULL;
	shaper.to = profile_new(&(struct profile_options){ .timeline = true });
	profile_info_copy(profile_info(shaper.to), profile_about(profile));

	shaper.frames = xcalloc(profile_frame_count(profile), sizeof(*shaper.frames));
	for (size_t i = 0; i < profile_frame_count(profile); i++) {
		struct frame frame = *profile_frame(profile, i);

		if (shape->no_lines)
			frame.line = 0;
		shaper.frames[i] = profile_put_frame(shaper.to, &frame);
	}
	shaper.labels = xcalloc(profile_labels_count(profile), sizeof(*shaper.labels));
	for (size_t i = 0; i < profile_labels_count(profile); i++)
		shaper.labels[i] = shape_labels(shaper.to, profile_labels(profile, i), shape);

	find_owners(&shaper, profile);
	shape_samples(&shaper, profile);
	free(shaper.owners);
	free(shaper.libraries);
	free(shaper.frames);
	free(shaper.labels);
	vec_release(&shaper.stack);
	return shaper.to;
}
