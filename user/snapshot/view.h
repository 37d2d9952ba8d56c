/* Turns what the resolver made of a thread into a view that outlasts it. */
#pragma once

#include "model/thread_view.h"
#include "resolve/resolver.h"

/* Both go by the sample that the resolver made last. No locals are read past the deadline. */
void view_fill(struct thread_view *view, struct resolver *resolver, struct instance *instance,
	       const struct sample *sample);
void view_read_locals(struct thread_view *view, struct resolver *resolver,
		      struct instance *instance, uint64_t deadline_ns);

/* Only the frames that are still on the stack `now` keep theirs. `addresses` are the view's. */
void view_drop_stale_locals(struct thread_view *view, const uint64_t *addresses,
			    const struct stack *now, const struct draft *draft_now);

/* Leaves it without frames. */
void view_strip(struct thread_view *view);

/* Puts them in reading order, and leaves each GIL with one holder. */
void views_arrange(thread_view_list *views);
