#include "resolve/native.h"

#include <string.h>

#include "base/text.h"
#include "resolve/perf_map.h"

static struct frame frame_jit = { .name = "[jit]", .kind = FRAME_NATIVE };
static struct frame frame_trampoline = { .name = "[trampoline]", .kind = FRAME_NATIVE };

static void add(struct natives *natives, struct frame *frame, enum native_role role)
{
	vec_push(&natives->frames, (struct native_frame){ .frame = frame, .role = role });
}

static void add_gap(struct natives *natives, struct draft *draft, uint64_t loss)
{
	add(natives, &frame_truncated, ROLE_GAP);
	if (!draft->flaw)
		draft->flaw = loss < LOSS_COUNT ? loss : LOSS_BAD_STACK;
}

static bool has_callee_named(const native_list *frames, const char *name)
{
	return frames->count && !strcmp(frames->items[frames->count - 1].frame->name, name);
}

static void add_place(struct natives *natives, struct draft *draft, uint64_t value)
{
	const struct site *site = sites_get(&natives->sites, value);

	if (!site) {
		add(natives, &frame_unknown, ROLE_OTHER);
		draft->flaw = draft->flaw ?: LOSS_UNNAMED;
		return;
	}
	for (size_t i = 0; i < site->count; i++) {
		struct native_frame native = { site->frames[i], .inlined = i + 1 < site->count,
					       .greenlet = site->greenlet };

		if (site->interpreter)
			native.role = site->eval && !native.inlined ? ROLE_EVAL : ROLE_INTERPRETER;
		else if (site->wrapper && has_callee_named(&natives->frames, native.frame->name))
			native.role = ROLE_WRAPPER;
		vec_push(&natives->frames, native);
	}
}

static struct perf_map *perf_map_of(struct natives *natives, const struct process *process)
{
	struct perf_map *map =
		table_find(&natives->perf_maps, hash_number(process->pid), NULL, NULL);

	if (!map) {
		map = xcalloc(1, sizeof(*map));
		map->pid = process->pid;
		map->uid = process->uid;
		table_insert(&natives->perf_maps, hash_number(process->pid), map);
	}
	return map;
}

/* Between the JIT's code and the eval loop there may be its shim, and a tail-calling handler. */
static bool is_called_by_eval(const native_list *frames, const struct native_frame *at)
{
	int between = 0;

	for (at++; at < frames->items + frames->count; at++) {
		if (at->role == ROLE_OWNER)
			return true;
		if (at->role == ROLE_GAP || (at->role == ROLE_OTHER && at->frame) ||
		    (!at->inlined && ++between > 3))
			return false;
	}
	return false;
}

/* Generated code has been added without a frame, and with its address. */
static void name_generated(struct natives *natives, const struct instance *instance,
			   struct draft *draft)
{
	const char *trampoline = instance->interpreter->ops->trampoline_prefix;
	const struct process *process = &instance->process;
	struct perf_map *map = NULL;

	vec_for_each(&natives->frames, native) {
		if (native->frame)
			continue;
		if (process->traits & TRAIT_JIT && is_called_by_eval(&natives->frames, native)) {
			native->frame = &frame_jit;
			native->role = ROLE_JIT;
			continue;
		}
		if (!map) {
			map = perf_map_of(natives, process);
			perf_map_refresh(map);
		}
		native->frame =
			perf_map_find(map, native->address - (native > natives->frames.items));
		if (native->frame && trampoline &&
		    text_starts_with(native->frame->name, trampoline)) {
			native->frame = &frame_trampoline;
			native->role = ROLE_TRAMPOLINE;
		} else if (!native->frame && (map->damaged || map->unfinished)) {
			native->frame = &frame_truncated;
			draft->flaw = LOSS_BAD_PERF_MAP;
		} else if (!native->frame) {
			native->frame = &frame_unknown;
			draft->flaw = draft->flaw ?: LOSS_UNNAMED;
		}
	}
}

static void take_word(struct natives *natives, struct draft *draft, uint64_t word)
{
	native_list *frames = &natives->frames;
	uint64_t value = WORD_VALUE(word);
	struct frame *frame;

	switch (WORD_TAG(word)) {
	case WORD_NATIVE:
		add_place(natives, draft, value);
		break;
	case WORD_GENERATED:
		vec_push(frames, (struct native_frame){ .address = NATIVE_ADDRESS(value) });
		if (value & NATIVE_TRAMPOLINE) {
			frames->items[frames->count - 1].frame = &frame_trampoline;
			frames->items[frames->count - 1].role = ROLE_TRAMPOLINE;
		}
		break;
	case WORD_PC:
		for (size_t at = frames->count; at && !frames->items[at - 1].address; at--)
			if (at == frames->count || frames->items[at - 1].inlined)
				frames->items[at - 1].address = value;
		break;
	case WORD_OWNER:
		vec_push(frames,
			 (struct native_frame){ &frame_unknown, value, .role = ROLE_OWNER });
		break;
	case WORD_GAP:
		add_gap(natives, draft, value);
		break;
	case WORD_KERNEL:
		frame = kallsyms_frame(&natives->kallsyms, word - !!natives->merged.frames.count);
		if (frame)
			draft_add(&natives->merged, frame);
		break;
	}
}

/* How many eval loops the Python frames run in, and which native frames stand for those. */
static size_t count_calls_from_c(const struct raw_sample *raw, enum native_role *role)
{
	size_t entries = 0, frames = 0;

	for (uint32_t at = 0; at < raw->length; at++) {
		enum word_tag tag = WORD_TAG(raw->words[at]);

		if (tag == WORD_TRUNCATED)
			return SIZE_MAX;
		entries += tag == WORD_ENTRY;
		frames += (tag == WORD_CODE) - (tag == WORD_JOINED);
	}
	*role = entries ? ROLE_OWNER : ROLE_EVAL;
	return entries ?: frames;
}

/*
 * A greenlet's C stack goes on into what is left of the greenlet that started it. So its native
 * frames end at the first of greenlet's own that lies beyond all of its Python frames.
 */
static void take_words(struct natives *natives, const struct raw_sample *raw, struct draft *draft)
{
	enum native_role counted = ROLE_OWNER;
	size_t calls = count_calls_from_c(raw, &counted), met = 0, seen = 0;
	bool ended = false;

	for (uint32_t at = 0; at < raw->length; at++) {
		enum word_tag tag = WORD_TAG(raw->words[at]);

		if (ended && tag != WORD_KERNEL && tag != WORD_PC)
			continue;
		take_word(natives, draft, raw->words[at]);
		for (; seen < natives->frames.count; seen++) {
			met += natives->frames.items[seen].role == counted;
			ended |= natives->frames.items[seen].greenlet && met >= calls;
		}
	}
}

void natives_resolve(struct natives *natives, const struct instance *instance,
		     const struct raw_sample *raw, struct draft *draft)
{
	struct draft python;

	natives->frames.count = natives->merged.frames.count = 0;
	if (!natives->options.native && !natives->options.kernel)
		return;
	natives->sites.libraries = &natives->libraries;
	sites_trim(&natives->sites);
	take_words(natives, raw, draft);
	name_generated(natives, instance, draft);
	if (!interleave_stacks(draft, &natives->frames, &natives->options, &natives->merged))
		draft->flaw = draft->flaw ?: LOSS_UNMERGED;

	python = *draft;
	draft->frames = natives->merged.frames;
	natives->merged.frames = python.frames;
}

void natives_copy_stack(const struct natives *natives, const struct stack *merged,
			machine_stack *stack)
{
	size_t place = 0;

	vec_for_each(&natives->frames, native) {
		struct machine_frame machine = { .address = native->address, .class = CLASS_OTHER };

		if (native->inlined || native->role == ROLE_GAP || native->role == ROLE_OWNER)
			continue;
		if (native->role == ROLE_INTERPRETER || native->role == ROLE_EVAL)
			machine.class = CLASS_PYTHON;
		else if (native->role == ROLE_JIT)
			machine.class = CLASS_JIT;
		machine.frame = frame_copy(native->frame);
		machine.shown = native->place && native->place <= merged->depth;
		machine.place = machine.shown ? native->place - 1 : place;
		place = machine.place + machine.shown;
		vec_push(stack, machine);
	}
}

static void perf_map_free(void *map)
{
	perf_map_release(map);
	free(map);
}

void natives_forget(struct natives *natives, const struct instance *instance)
{
	uint64_t hash = hash_number(instance->process.pid);
	struct perf_map *map = table_find(&natives->perf_maps, hash, NULL, NULL);

	if (map) {
		table_remove(&natives->perf_maps, hash, map);
		perf_map_free(map);
	}
}

void natives_release(struct natives *natives)
{
	table_release(&natives->perf_maps, perf_map_free);
	sites_release(&natives->sites);
	libraries_release(&natives->libraries);
	kallsyms_release(&natives->kallsyms);
	vec_release(&natives->frames);
	vec_release(&natives->merged.frames);
}
