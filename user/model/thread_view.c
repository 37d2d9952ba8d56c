#include "model/thread_view.h"

struct thread_view *thread_views_find(const thread_view_list *views, int tid)
{
	vec_for_each(views, view)
		if (view->sample.tid == tid)
			return view;
	return NULL;
}

int64_t thread_view_interpreter(const struct thread_view *view)
{
	const struct label *label = labels_find(view->sample.labels, LABEL_INTERPRETER);

	return label ? label->number : 0;
}

void local_list_free(local_list *locals)
{
	if (!locals)
		return;
	vec_for_each(locals, local) {
		free(local->name);
		free(local->repr);
	}
	vec_release(locals);
	free(locals);
}

void thread_view_release(struct thread_view *view)
{
	for (size_t at = 0; at < view->sample.stack.depth; at++) {
		free(view->sample.stack.frames[at]);
		if (view->locals)
			local_list_free(view->locals[at]);
	}
	free(view->sample.stack.frames);
	free(view->locals);
	free(view->blockage.peer);
	vec_for_each(&view->machine, machine)
		free(machine->frame);
	vec_release(&view->machine);
	if (view->sample.labels)
		labels_release(view->sample.labels);
	free(view->sample.labels);
	*view = (struct thread_view){ 0 };
}
