#include "resolve/resolver.h"

#include "resolve/thread_labels.h"

struct resolver {
	struct resolver_options options;
	struct codes *codes;
	struct splicer *splicer; /* or NULL */
	struct natives natives;
	struct draft draft;
	VEC(struct frame *) frames;
};

struct resolver *resolver_new(const struct resolver_options *options)
{
	struct resolver *resolver = xcalloc(1, sizeof(*resolver));

	resolver->options = *options;
	resolver->codes = codes_new(options->full_filenames, &options->code_hooks);
	if (options->async)
		resolver->splicer = splicer_new(resolver->codes, &options->async_hooks,
						options->numbered_tasks);
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	splicer_free(resolver->splicer);
	codes_free(resolver->codes);
	natives_release(&resolver->natives);
	vec_release(&resolver->draft.frames);
	vec_release(&resolver->frames);
	free(resolver);
}

void resolver_take_code(struct resolver *resolver, struct instance *instance,
			const struct raw_code *raw, size_t size)
{
	codes_put(resolver->codes, instance, raw, size);
}

static uint64_t common_word(struct instance *instance, const struct raw_sample *raw, uint64_t word)
{
	const struct runtime_ops *ops = instance->interpreter->ops;

	return WORD_IS_PRIVATE(word) && ops->translate ? ops->translate(instance, raw, word) : word;
}

/* The call from C that ended at the callee now ends at the last frame. */
static void join_to_callee(struct draft *draft)
{
	struct draft_frame *last;

	if (draft->frames.count < 2)
		return;
	last = &draft->frames.items[draft->frames.count - 1];
	last->joined = true;
	last->entry = last[-1].entry;
	last[-1].entry = 0;
}

static struct frame *code_frame(struct resolver *resolver, const struct instance *instance,
				uint32_t at, uint64_t value)
{
	struct draft *draft = &resolver->draft;
	const struct raw_sample *raw = draft->raw;
	struct frame *frame;

	if (value & CODE_LEASED && !codes_prove(resolver->codes, instance, raw, at)) {
		draft->flaw = LOSS_CODE_FREED;
		return NULL;
	}
	if (at && WORD_TAG(raw->words[at - 1]) == WORD_COMPILED)
		frame = codes_compiled_frame(resolver->codes, raw->cpu, value,
					     WORD_VALUE(raw->words[at - 1]));
	else
		frame = codes_frame(resolver->codes, raw->cpu, value);
	if (frame == &frame_unknown)
		draft->flaw = LOSS_UNNAMED;
	return frame;
}

static void draft_word(struct resolver *resolver, struct instance *instance, uint32_t at)
{
	struct draft *draft = &resolver->draft;
	uint64_t word = common_word(instance, draft->raw, draft->raw->words[at]);
	uint64_t value = WORD_VALUE(word);
	struct draft_frame *last =
		draft->frames.count ? &draft->frames.items[draft->frames.count - 1] : NULL;
	struct frame *frame = NULL;

	switch (WORD_TAG(word)) {
	case WORD_CODE:
		frame = code_frame(resolver, instance, at, value);
		break;
	case WORD_TRUNCATED:
		frame = &frame_truncated;
		draft->flaw = value < LOSS_COUNT ? value : LOSS_CUT_UNREADABLE;
		break;
	case WORD_COLLECTOR:
		frame = &frame_collector;
		draft->collecting = true;
		break;
	case WORD_COMPILER:
		frame = &frame_compiler;
		break;
	case WORD_ADDRESS:
		if (last && !last->address)
			last->address = value;
		break;
	case WORD_ENTRY:
		if (last && !last->entry)
			last->entry = value;
		break;
	case WORD_JOINED:
		join_to_callee(draft);
		break;
	}
	if (frame)
		draft_add(draft, frame);
}

/* The first pass: the runtime's own frames. Words of other kinds are left to later ones. */
static void draft_runtime_frames(struct resolver *resolver, struct instance *instance,
				 const struct raw_sample *raw)
{
	struct draft *draft = &resolver->draft;

	vec_reserve(&draft->frames, raw->length);
	for (uint32_t at = 0; at < raw->length && draft->flaw != LOSS_CODE_FREED;) {
		size_t run = 0;

		if (WORD_TAG(raw->words[at]) == WORD_CODE &&
		    !(at && WORD_TAG(raw->words[at - 1]) == WORD_COMPILED))
			run = codes_familiar_frames(resolver->codes, raw, at,
						    draft->frames.items + draft->frames.count);
		draft->frames.count += run;
		at += run;
		if (at < raw->length)
			draft_word(resolver, instance, at++);
	}
}

enum loss resolver_take_sample(struct resolver *resolver, struct instance *instance,
			       const struct raw_sample *raw, struct sample *sample)
{
	struct draft *draft = &resolver->draft;

	draft->raw = raw;
	draft->frames.count = 0;
	draft->flaw = LOSS_NONE;
	draft->collecting = false;
	draft_runtime_frames(resolver, instance, raw);
	if (draft->flaw == LOSS_CODE_FREED) {
		*sample = (struct sample){ 0 };
		return LOSS_CODE_FREED;
	}
	if (resolver->splicer)
		splicer_apply(resolver->splicer, instance, raw, draft);
	natives_resolve(&resolver->natives, instance, raw, draft);

	vec_reserve(&resolver->frames, draft->frames.count);
	for (size_t at = 0; at < draft->frames.count; at++)
		resolver->frames.items[at] = draft->frames.items[at].frame;
	*sample = (struct sample){
		.time_ns = raw->time_ns,
		.count = raw->count,
		.stack = { resolver->frames.items, draft->frames.count },
		.labels = thread_labels_get(instance, raw),
		.process = &instance->process,
		.tid = raw->tid,
		.interpreter = raw->interpreter,
		.collecting = draft->collecting,
		.holds_gil = raw->flags & SAMPLE_HOLDS_GIL,
	};
	return sample->stack.depth ? draft->flaw : LOSS_NO_FRAMES;
}

const struct draft *resolver_draft(const struct resolver *resolver)
{
	return &resolver->draft;
}

struct natives *resolver_natives(struct resolver *resolver)
{
	return &resolver->natives;
}

void resolver_forget(struct resolver *resolver, struct instance *instance)
{
	thread_labels_release(instance);
	if (resolver->splicer)
		splicer_forget(resolver->splicer, instance);
	natives_forget(&resolver->natives, instance);
	codes_forget(resolver->codes, instance->process.pid);
}
