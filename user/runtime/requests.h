/* What a runtime can tell of a process's requests: where they enter, and what they wait for. */
#pragma once

#include "runtime/tasks.h"

struct instance;

enum entry_kind {
	ENTRY_HTTP,	/* named by a method and a path */
	ENTRY_JOB,	/* named by its target */
	ENTRY_FUNCTION, /* named by the user */
};

/* What shows that a hit of an entry's `end` is the end of a given call. */
enum entry_ending {
	ENDS_IN_CALLER,	 /* the frame that made the call is current again */
	ENDS_IN_AWAITER, /* likewise, and in the same Context */
	ENDS_IN_CONTEXT, /* whichever frame is current */
	ENDS_IN_THREAD,	 /* a generator is let go of by whoever has iterated it */
};

struct entry_facts {
	enum entry_kind kind;
	enum entry_ending ending;
	bool ends_late;	 /* a traceback that is kept can put off the hit */
	size_t function; /* ENTRY_FUNCTION: which of those asked for */
};

typedef VEC(char *) name_list;

void name_list_release(name_list *names);

struct request_survey {
	struct request_plan plan; /* without entries if none was found */
	struct entry_facts entries[REQUEST_ENTRIES];
	uint64_t application; /* the object that the server calls, or 0 */
	bool parks;	      /* its requests run in gevent's greenlets */
	uint64_t modules;     /* how many it had; or 0 if more may be found with no new import */
	size_t surplus;	      /* functions that matched, and for which there was no room */
	bool generator;	      /* a name matched a generator function, which cannot be timed */
};

/* One thing that a suspended request waits for. With child tasks there are several. */
struct suspension {
	struct task task; /* only its state and its stack, which goes up to the entry */
	uint64_t socket;  /* the inode of the one that it reads, or 0 if that is not known */
	bool in_thread;	  /* another thread is working for it */
};

struct request_standing {
	enum {
		STANDING_UNKNOWN, /* it changed while it was read */
		STANDING_FINISHED,
		STANDING_RUNNING,
		STANDING_SUSPENDED,
	} state;
	VEC(struct suspension) suspensions;
	VEC(uint64_t) helpers; /* the tasks, and the Contexts of threads, that work for it */
	struct task_list frames;
};

void request_standing_release(struct request_standing *standing);

/* An open request: the frame of its entry, and its greenlet unless that is a coroutine's. */
struct request_handle {
	const struct request_plan *plan;
	uint64_t code, frame, greenlet;
};

struct request_ops {
	/* Looks for the functions, or without any for an application or a queue's worker. */
	void (*survey)(const struct instance *instance, const name_list *functions,
		       struct request_survey *survey);

	/*
	 * Adds to a plan what a process may set up later: its greenlets, and its tracer. It
	 * looks only if the survey's count of modules is out of date.
	 */
	void (*complete)(const struct instance *instance, struct request_survey *survey);

	/* Adds the names that --function would take, of the application's own modules. */
	void (*functions)(const struct instance *instance, name_list *names);

	/* Adds the templates of the routes, in the order in which they are tried. */
	void (*routes)(const struct instance *instance, uint64_t application, name_list *routes);

	/* A follower reads suspended requests. The query must outlast it. */
	struct follower *(*follower_new)(const struct instance *instance,
					 const struct task_query *query);
	void (*follower_free)(struct follower *follower);
	void (*follow)(struct follower *follower, const struct request_handle *request,
		       struct request_standing *standing);

	/* Much cheaper, and only for a coroutine. */
	bool (*has_finished)(struct follower *follower, const struct request_handle *request);
};
