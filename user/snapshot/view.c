#include "snapshot/view.h"

#include <string.h>

#include "base/clock.h"

void view_fill(struct thread_view *view, struct resolver *resolver, struct instance *instance,
	       const struct sample *sample)
{
	const struct raw_sample *raw = resolver_draft(resolver)->raw;
	const struct natives *natives = resolver_natives(resolver);

	thread_view_release(view);
	view->sample = *sample;
	view->sample.labels = xcalloc(1, sizeof(struct labels));
	labels_set_all(view->sample.labels, sample->labels);
	view->sample.stack.frames = xcalloc(sample->stack.depth, sizeof(struct frame *));
	for (size_t at = 0; at < sample->stack.depth; at++)
		view->sample.stack.frames[at] = frame_copy(sample->stack.frames[at]);
	view->thread_id = raw->thread_id;
	view->holds_gil = raw->flags & SAMPLE_HOLDS_GIL;
	view->native = natives->options.addresses;
	if (view->native)
		natives_copy_stack(natives, &sample->stack, &view->machine);
	vec_for_each(&view->machine, machine)
		if (machine->class == CLASS_JIT)
			jit_report_cover(&instance->process.jit, machine->address);
}

void view_read_locals(struct thread_view *view, struct resolver *resolver,
		      struct instance *instance, uint64_t deadline_ns)
{
	const struct runtime_ops *ops = instance->interpreter->ops;
	const struct draft *draft = resolver_draft(resolver);

	if (!ops->locals)
		return;
	view->locals = xcalloc(view->sample.stack.depth, sizeof(*view->locals));
	for (size_t at = 0; at < view->sample.stack.depth; at++)
		if (draft->frames.items[at].address && clock_now() < deadline_ns)
			view->locals[at] = ops->locals(instance, draft->frames.items[at].address);
}

static bool same_function(const struct frame *a, const struct frame *b)
{
	return a->first_line == b->first_line && !strcmp(a->name, b->name);
}

void view_drop_stale_locals(struct thread_view *view, const uint64_t *addresses,
			    const struct stack *now, const struct draft *draft_now)
{
	const struct stack *then = &view->sample.stack;
	size_t at = then->depth;

	for (size_t next = now->depth; at; at--) {
		if (!addresses[at - 1])
			continue;
		while (next && !draft_now->frames.items[next - 1].address)
			next--;
		if (!next || draft_now->frames.items[--next].address != addresses[at - 1] ||
		    !same_function(now->frames[next], then->frames[at - 1]))
			break;
	}
	while (at--) {
		local_list_free(view->locals[at]);
		view->locals[at] = NULL;
	}
}

static int in_reading_order(const void *a, const void *b)
{
	const struct sample *one = &((const struct thread_view *)a)->sample;
	const struct sample *other = &((const struct thread_view *)b)->sample;
	int pid = one->process->pid;

	return pid - other->process->pid
		       ?: (one->tid == pid ? 0 : one->tid) - (other->tid == pid ? 0 : other->tid);
}

/* Threads are seen moments apart, and a GIL may change hands meanwhile: the last holder has it. */
static void choose_gil_holders(thread_view_list *views)
{
	vec_for_each(views, view) {
		for (struct thread_view *other = view + 1;
		     view->holds_gil && other < views->items + views->count &&
		     other->sample.process == view->sample.process;
		     other++)
			if (other->holds_gil &&
			    thread_view_interpreter(other) == thread_view_interpreter(view))
				(other->sample.time_ns < view->sample.time_ns ? other : view)
					->holds_gil = false;
	}
}

void views_arrange(thread_view_list *views)
{
	vec_sort(views, in_reading_order);
	choose_gil_holders(views);
}

void view_strip(struct thread_view *view)
{
	for (; view->machine.count; view->machine.count--)
		free(view->machine.items[view->machine.count - 1].frame);
	for (; view->sample.stack.depth; view->sample.stack.depth--) {
		free(view->sample.stack.frames[view->sample.stack.depth - 1]);
		if (view->locals)
			local_list_free(view->locals[view->sample.stack.depth - 1]);
	}
}
