/* One thread at one instant. */
#pragma once

#include "model/sample.h"

struct local {
	char *name, *repr; /* printable */
	uint64_t address;
	bool argument;
};

typedef VEC(struct local) local_list;

/* What a blocked thread waits for. */
struct blockage {
	enum wait_reason reason; /* WAIT_NONE if it is not blocked, or that was not looked into */
	char *peer;
	int holder;	 /* of its lock, where that is proved; or 0 */
	bool endless;	 /* the wait for that lock has no timeout */
	bool deadlocked; /* the holders lead back to this thread */
	bool stuck;	 /* or to a deadlock of others */
};

/* It owns all that it points to, except the process. */
struct thread_view {
	struct sample sample;
	uint64_t thread_id; /* the runtime's */
	char state;	    /* R, S, D or T, as in ps(1) */
	bool holds_gil;
	bool in_motion;	     /* it kept running, and its stack is that of a sample */
	const char *problem; /* why it has no stack, or only part of one; or NULL */
	local_list **locals; /* if asked for: one for each frame, NULL where they are not known */

	uint64_t switches; /* the kernel's count, when the stack was read */
	struct blockage blockage;

	bool native;	       /* whether native frames were asked for */
	machine_stack machine; /* all of them, leaf first */
};

typedef VEC(struct thread_view) thread_view_list;

/* NULL if there is none. */
struct thread_view *thread_views_find(const thread_view_list *views, int tid);

/* 0 for the main one. */
int64_t thread_view_interpreter(const struct thread_view *view);

/* NULL is allowed. */
void local_list_free(local_list *locals);
void thread_view_release(struct thread_view *view);
