#include "resolve/codes.h"

#include <string.h>

#include "resolve/functions.h"
#include "runtime/paged.h"

#define JIT_MARKS (CODE_COMPILED | CODE_INLINED)
#define RETRY_AFTER_NS NS_PER_S
#define FREED 1
#define PROOF_PAGES 512

/* A process that has filled slots. */
struct owner {
	struct function_account account;
	uint64_t cpus; /* a bit for each CPU's number modulo 64 */
};

/* Mirrors one of the kernel's. */
struct slot {
	/* A frame is mostly found where it was the last time. */
	uint64_t last_word; /* without CODE_LEASED */
	struct frame *last_frame;
	uint64_t proved_ns; /* when user space last found the code there, or FREED */

	struct function *function;
	struct owner *owner;
	struct code_identity identity;
	uint32_t retry_at; /* without a function: in units of RETRY_AFTER_NS */
	enum code_fate fate;
};

struct codes {
	VEC(struct slot *) slots; /* by CPU */
	struct table owners;	  /* by pid */
	struct functions *functions;
	struct codes_hooks hooks;

	/* The memory that proofs go by, whose it is, and a time before any of it was read. */
	struct instance *paged;
	const struct owner *paged_owner;
	uint64_t paged_ns;
};

struct codes *codes_new(bool full_filenames, const struct codes_hooks *hooks)
{
	struct codes *codes = xcalloc(1, sizeof(*codes));

	codes->functions = functions_new(full_filenames);
	codes->hooks = *hooks;
	return codes;
}

void codes_free(struct codes *codes)
{
	vec_for_each(&codes->slots, slots)
		free(*slots);
	vec_release(&codes->slots);
	table_release(&codes->owners, free);
	functions_free(codes->functions);
	free(codes->paged);
	free(codes);
}

static void slot_fill(struct codes *codes, struct slot *slot, struct function *function,
		      struct owner *owner)
{
	if (slot->function)
		function_put(codes->functions, &slot->owner->account, slot->function);
	*slot = (struct slot){ .function = function, .owner = owner };
	if (owner && !function)
		slot->retry_at = clock_now() / RETRY_AFTER_NS + 1;
}

static struct owner *owner_of(struct codes *codes, int pid)
{
	struct owner *owner = table_find(&codes->owners, hash_number(pid), NULL, NULL);

	if (!owner) {
		owner = xcalloc(1, sizeof(*owner));
		function_account_open(&owner->account);
		table_insert(&codes->owners, hash_number(pid), owner);
	}
	return owner;
}

void codes_put(struct codes *codes, struct instance *instance, const struct raw_code *raw,
	       size_t size)
{
	struct function *function = NULL;
	struct owner *owner = NULL;
	unsigned int cpu = raw->cpu;
	struct slot *slot;

	while (codes->slots.count <= cpu)
		vec_push(&codes->slots, NULL);
	if (!codes->slots.items[cpu])
		codes->slots.items[cpu] = xcalloc(CODE_SLOTS, sizeof(struct slot));
	if (instance && !instance->process.problem) {
		owner = owner_of(codes, instance->process.pid);
		owner->cpus |= 1ULL << cpu % 64;
		function = function_get(codes->functions, &owner->account, instance, raw, size);
	}
	slot = &codes->slots.items[cpu][raw->slot % CODE_SLOTS];
	slot_fill(codes, slot, function, owner);
	slot->identity = raw->identity;
}

void codes_forget(struct codes *codes, int pid)
{
	struct owner *owner = table_find(&codes->owners, hash_number(pid), NULL, NULL);

	if (!owner)
		return;
	for (size_t cpu = 0; cpu < codes->slots.count; cpu++) {
		struct slot *slots = owner->cpus >> cpu % 64 & 1 ? codes->slots.items[cpu] : NULL;

		for (size_t at = 0; slots && at < CODE_SLOTS; at++)
			if (slots[at].owner == owner)
				slot_fill(codes, &slots[at], NULL, NULL);
	}
	function_account_close(codes->functions, &owner->account);
	table_remove(&codes->owners, hash_number(pid), owner);
	codes->paged_owner = NULL;
	free(owner);
}

static uint32_t line_at(const struct code *code, uint32_t offset)
{
	ssize_t run;

	if (offset == OFFSET_NOT_STARTED)
		return code->first_line;
	if (offset == OFFSET_UNKNOWN)
		return 0;
	if (offset & OFFSET_IS_LINE)
		return offset & ~OFFSET_IS_LINE;
	run = line_table_find(&code->lines, offset);
	return run < 0 ? 0 : code->lines.items[run].line;
}

static struct frame *line_frame(struct function *function, uint32_t line, uint8_t flags)
{
	const struct code *code = function->code;
	uint64_t hash = hash_number((uint64_t)flags << 32 | line);
	struct frame *frame = table_find(&function->frames, hash, NULL, NULL);

	if (!frame) {
		frame = xmalloc(sizeof(*frame));
		*frame = (struct frame){
			.kind = FRAME_PYTHON,
			.name = code->name,
			.short_name = code->short_name,
			.file = function->file,
			.path = code->path,
			.line = line,
			.flags = flags,
			.first_line = code->first_line,
			.origin = function->origin,
		};
		table_insert(&function->frames, hash, frame);
	}
	return frame;
}

static struct slot *slot_of(const struct codes *codes, unsigned int cpu, uint64_t value)
{
	if (cpu >= codes->slots.count || !codes->slots.items[cpu] || CODE_SLOT(value) >= CODE_SLOTS)
		return NULL;
	return &codes->slots.items[cpu][CODE_SLOT(value)];
}

/* The kernel describes a function only once, and this one was unreadable or over the budget. */
static void ask_again(struct codes *codes, struct slot *slot, unsigned int cpu, uint64_t value)
{
	uint32_t now = clock_now() / RETRY_AFTER_NS;

	if (!codes->hooks.describe_again || !slot->owner || now < slot->retry_at ||
	    !function_account_pay_retry(&slot->owner->account))
		return;
	slot->retry_at = now + 1;
	codes->hooks.describe_again(codes->hooks.context, cpu, CODE_SLOT(value));
}

struct frame *codes_frame(struct codes *codes, unsigned int cpu, uint64_t value)
{
	struct slot *slot = slot_of(codes, cpu, value);
	struct function *function = slot ? slot->function : NULL;
	uint32_t offset = value;

	if (slot && !function)
		ask_again(codes, slot, cpu, value);
	if (!function)
		return &frame_unknown;
	if (value & JIT_MARKS)
		return line_frame(function, line_at(function->code, offset),
				  FRAME_JIT | (value & CODE_INLINED ? FRAME_INLINED : 0));
	if (function->code->hidden)
		return NULL;
	slot->last_word = WORD(WORD_CODE, value & ~CODE_LEASED);
	slot->last_frame = line_frame(function, line_at(function->code, offset), 0);
	return slot->last_frame;
}

size_t codes_familiar_frames(const struct codes *codes, const struct raw_sample *raw, size_t first,
			     struct draft_frame *frames)
{
	const struct slot *slots = slot_of(codes, raw->cpu, 0);
	const size_t end = slots ? raw->length : 0;
	const uint64_t time_ns = raw->time_ns;
	size_t at = first;

	for (; at < end; at++) {
		uint64_t word = raw->words[at];
		const struct slot *slot = &slots[CODE_SLOT(word) % CODE_SLOTS];

		if (slot->last_word != (word & ~CODE_LEASED) || !word ||
		    (word & CODE_LEASED && time_ns > slot->proved_ns))
			break;
		*frames++ = (struct draft_frame){ .frame = slot->last_frame };
	}
	return at - first;
}

struct frame *codes_compiled_frame(struct codes *codes, unsigned int cpu, uint64_t value, bool leaf)
{
	struct frame *frame = codes_frame(codes, cpu, value);

	if (!frame || frame == &frame_unknown)
		return frame;
	return line_frame(slot_of(codes, cpu, value)->function, leaf ? 0 : frame->line, FRAME_JIT);
}

static bool slot_prove(struct codes *codes, const struct instance *instance,
		       const struct raw_sample *raw, struct slot *slot)
{
	if (slot->proved_ns == FREED)
		return false;
	if (codes->paged_owner != slot->owner || codes->paged_ns < raw->time_ns) {
		codes->paged = codes->paged ?: paged_new(instance, PROOF_PAGES);
		paged_aim(codes->paged, instance);
		codes->paged_owner = slot->owner;
		codes->paged_ns = MAX(clock_now(), raw->time_ns);
	}
	slot->fate = instance->interpreter->ops->code_fate(codes->paged, &slot->identity);
	if (slot->fate == CODE_REMAINS) {
		slot->proved_ns = codes->paged_ns;
		return true;
	}
	slot->proved_ns = FREED;
	if (codes->hooks.describe_again)
		codes->hooks.describe_again(codes->hooks.context, raw->cpu,
					    slot - codes->slots.items[raw->cpu]);
	return false;
}

/*
 * A program's main module is freed as it returns, which may be long before the interpreter ends.
 * What runs at the root of the main thread afterwards is older code, and so lies elsewhere.
 */
static bool main_module_has_returned(const struct slot *slot, const struct raw_sample *raw,
				     uint32_t at)
{
	size_t callers = 0;

	if (slot->fate != CODE_FREED || raw->tid != raw->pid ||
	    strcmp(slot->function->code->name, "<module>"))
		return false;
	while (++at < raw->length)
		callers += WORD_TAG(raw->words[at]) == WORD_CODE;
	return !callers || callers == RUNPY_FRAMES;
}

bool codes_prove(struct codes *codes, const struct instance *instance, const struct raw_sample *raw,
		 uint32_t at)
{
	struct slot *slot = slot_of(codes, raw->cpu, WORD_VALUE(raw->words[at]));

	return !slot || raw->time_ns <= slot->proved_ns || !slot->function ||
	       slot_prove(codes, instance, raw, slot) || main_module_has_returned(slot, raw, at);
}
