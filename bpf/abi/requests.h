/*
 * A request is one call of an entry: an application's callable, a queue's runner of jobs, or a
 * function that the user has named. User space finds the entries, and tells the kernel in a plan.
 */
#pragma once

#include <linux/types.h>

/* Timing an entry takes two of a thread's four watchpoints. */
#define REQUEST_ENTRIES 2
#define REQUEST_WORKERS 2
#define REQUEST_PLANS_MAX 4096
#define REQUEST_SOCKETS_MAX 32768

/* A path leads from one object to another, in steps. */
enum request_path {
	PATH_METHOD,	  /* from the frame of the first entry */
	PATH_TARGET,	  /* likewise: the path of a URL, or the name of a job */
	PATH_APPLICATION, /* likewise: what holds the routes */
	PATH_SPAN,	  /* from the thread's Context to OpenTelemetry's SpanContext */
	PATH_FUTURE, /* and on: from each worker's frame to the future that awaits its result */
	REQUEST_PATHS = PATH_FUTURE + REQUEST_WORKERS,
};

enum request_step_kind {
	FOLLOW_END,
	FOLLOW_WORD,	  /* the pointer at `offset` */
	FOLLOW_KEY,	  /* an item of a dict */
	FOLLOW_ATTRIBUTE, /* of an instance, but not one of its __slots__ */
	FOLLOW_VARIABLE,  /* of a Context: key[0] is the ContextVar, and key[1] its hash */
};

#define REQUEST_STEPS 5
#define REQUEST_KEY_BYTES 16

struct request_step {
	__u32 kind;
	union {
		__u32 offset;
		__u32 length; /* of a str, of which `key` has the start */
	};
	__u64 key[REQUEST_KEY_BYTES / 8];
};

/* The members of struct cpython_object_layout that a path needs. */
#define REQUEST_OBJECT_FIELDS(FIELD)                                                               \
	FIELD(object_type)                                                                         \
	FIELD(object_body)                                                                         \
	FIELD(type_name)                                                                           \
	FIELD(type_size)                                                                           \
	FIELD(type_flags)                                                                          \
	FIELD(type_dict_offset)                                                                    \
	FIELD(type_shared_keys)                                                                    \
	FIELD(flag_managed_dict)                                                                   \
	FIELD(flag_inline_values)                                                                  \
	FIELD(managed_dict_before)                                                                 \
	FIELD(managed_values_before)                                                               \
	FIELD(int_is_tagged)                                                                       \
	FIELD(tuple_items)                                                                         \
	FIELD(dict_keys)                                                                           \
	FIELD(values_items)                                                                        \
	FIELD(values_valid)                                                                        \
	FIELD(keys_size)                                                                           \
	FIELD(keys_log2_size)                                                                      \
	FIELD(keys_kind)                                                                           \
	FIELD(keys_count)                                                                          \
	FIELD(keys_indices)

struct request_entry {
	__u64 code;
	__u64 start; /* its first instruction, which is read once the frame has its arguments */
	__u64 end;   /* its count of references, or the first instruction of what ends a request */
};

/* Where the greenlet library keeps the state of one thread. */
struct request_greenlets {
	__u64 thread;	 /* its ident, or 0 */
	__u64 state;	 /* the main greenlet, and then the current one */
	__u32 top_frame; /* in a greenlet's C++ object */
	__u32 unused;
};

/*
 * Where each thread has `otel_thread_ctx_v1`, the pointer to its record of OpenTelemetry's proposal
 * 4947. With no `slot` that is at `offset` from the thread pointer. Else `offset` is into a block
 * of the thread's vector of TLS blocks, if the vector is as long as `module`.
 */
struct request_thread_record {
	__s64 offset;
	__s32 vector;	    /* from the thread pointer, to the address of the vector */
	__s32 length, slot; /* from that address */
	__u32 module;
};

/* The start of that record. */
struct otel_thread_record {
	__u8 trace_id[16], span_id[8];
	__u8 valid;
};

/* By pid. A forked child inherits its parent's, as it does the watchpoints. */
struct request_plan {
	__u64 revision; /* new each time that user space writes a plan */
	struct request_entry entries[REQUEST_ENTRIES];
	__u64 workers[REQUEST_WORKERS]; /* the code in which a thread pool runs a task's call, or 0
					 */
	struct request_step paths[REQUEST_PATHS][REQUEST_STEPS];
	struct request_greenlets greenlets;
	struct request_thread_record thread_record; /* all zeroes if it has none */
	__u32 id;				    /* user space's */
	__u32 timed;	/* so a name is read as its request starts, and not at each sample */
	__u32 suspends; /* its requests are coroutines, or run in gevent's greenlets */
	__u32 thread_context, context_variables;
#define FIELD(name) __u32 name;
	REQUEST_OBJECT_FIELDS(FIELD)
#undef FIELD
};

static inline int request_has_thread_record(const struct request_plan *plan)
{
	return plan->thread_record.offset || plan->thread_record.slot;
}

#define REQUEST_METHOD_MAX 16
#define REQUEST_TARGET_MAX 256
#define REQUEST_DIGITS 6

enum span_source {
	SPAN_NONE,
	SPAN_OF_SDK,
	SPAN_OF_RECORD,
};

/* What a sample says of its request. It comes in words of WORD_REQUEST, less its last zeroes. */
struct raw_request {
	__u64 frames[REQUEST_ENTRIES]; /* the outermost call of each entry that it is under */
	__u64 root;		       /* the thread's outermost frame */
	__u64 context, greenlet;
	__u64 task; /* the last of its chain */
	union {
		__u64 caller; /* TRIGGER_REQUEST_START and _END: the frame that the call is from */
		__u64 socket; /* TRIGGER_REQUEST_SEND and _REPLY: its inode */
	};
	__u32 plan;
	__u16 entry; /* TRIGGER_REQUEST_START and _END */
	__u16 span_source;

	__u64 application;
	union {
		struct {
			__u32 trace_id[REQUEST_DIGITS]; /* 30 bits in each, lowest first */
			__u32 span_id[REQUEST_DIGITS];
		};
		struct otel_thread_record record;
	};
	__u8 method[REQUEST_METHOD_MAX];
	__u16 target_size, target_width; /* in bytes; the width is 0 if it was not read */
	__u8 target[REQUEST_TARGET_MAX];
};

#define REQUEST_PIECE 7
