/* The part of struct walk that finds the request of a sample. */
#pragma once

#include "bpf/abi.h"

struct request_walk {
	struct request_plan plan;
	struct raw_request found;
	__u64 slack; /* lets the last piece of `found` be read as a word */

	__u32 unnamed; /* the stack is walked only for what is in `found`... */
	__u32 names;   /* ...and for the names of this many frames */
	__u64 worker_frame;
	__u32 worker;	      /* which of the plan's that frame runs */
	__u32 length;	      /* of the sample, before the tasks that await it were followed */
	__u64 thread_pointer; /* exactly; set only for a plan that has a thread record */

	/* The path that is being followed, and the object that it has come to. */
	struct request_step step;
	__u64 object;
	__u32 path;

	/* The search of a dict's entries. `values` is 0 where they hold their own. */
	__u64 open_dict, entries, values;
	__u32 stride, count, at, left;
	__u64 copy[8];

	/* These last from one walk to the next. */
	__u64 sender_ns; /* when a request's write last had its stack taken */
	__u32 hints[REQUEST_PATHS]
		   [REQUEST_STEPS]; /* the entry where each step last found its key */
};
