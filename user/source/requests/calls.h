/*
 * The requests that are open in one process. It pairs starts with ends, says whose a sample is, and
 * adds up the parts of each. It needs no kernel.
 */
#pragma once

#include "model/request.h"
#include "source/requests/names.h"

#define CALLS_MAX 16384

/* A round trip on a socket. */
struct exchange {
	uint64_t socket;
	char *peer;
	uint64_t site; /* the hash of the application's line that began it, or 0 */
	struct stack stack;
	bool answered;
};

/* See suspended.c. */
struct call_look {
	struct request_standing standing;
	uint64_t polls;
	part_list held;
	uint64_t held_digest, held_polls;
	uint64_t handed_over_ns; /* what was left out, as another thread was seen to work for it */
};

struct call {
	uint64_t id, outer; /* the call of the other entry that this one is within, or 0 */
	const struct request_name *name;
	struct entry_facts facts;
	unsigned int entry;
	int tid;
	uint64_t frame, caller, root, context, greenlet;
	uint32_t start_line;	     /* of the innermost frame, at the hit that began it */
	uint64_t start_ns, alive_ns; /* when it was last known not to have ended */
	bool finished;		     /* its coroutine has, with no word from the kernel so far */
	uint64_t finished_ns;	     /* when that was first seen */
	struct span_ids span;
	part_list parts;
	uint64_t threads_ns; /* of the parts, what was sampled on other threads */

	VEC(struct exchange) exchanges; /* the last on each socket */
	uint64_t progress;		/* how many it has begun */
	VEC(uint64_t) helpers;
	struct call_look look;
};

/* An exchange that no request was known to be behind, as it began. */
struct stray_exchange {
	struct exchange exchange;
	uint64_t context, task, time_ns;
};

struct calls {
	VEC(struct call *) open; /* oldest first */
	VEC(struct stray_exchange) strays;
	uint64_t last_id;

	void (*ended)(void *context, struct call *call, uint64_t end_ns, bool unfinished);
	void *context;
};

/* Drops the open ones. */
void calls_clear(struct calls *calls);

/* Returns false if there is no room. A second hit for the same call changes nothing. */
bool calls_start(struct calls *calls, const struct raw_request *mark, const struct sample *sample,
		 const struct entry_facts *facts, const struct request_name *name);

/* The watchpoint on an entry's end has been hit. */
void calls_hint_end(struct calls *calls, const struct raw_request *mark, int tid, uint64_t time_ns);

/* Ends those that a stack of this time shows to be over, whose hit a traceback has put off. */
void calls_end_absent(struct calls *calls, const struct raw_request *mark, int tid,
		      uint64_t time_ns);

void calls_end(struct calls *calls, struct call *call, uint64_t end_ns, bool unfinished);

/* The innermost that a sample belongs to, or NULL. */
struct call *calls_owner(const struct calls *calls, const struct raw_request *mark, int tid);
struct call *calls_find(const struct calls *calls, uint64_t id);

/* Adds to the call and to the one that it is within. */
void calls_add_part(const struct calls *calls, struct call *call, const struct request_part *part);

/* `call` may be NULL. */
void calls_send(struct calls *calls, struct call *call, const struct raw_request *mark,
		const struct sample *sample);
void calls_reply(struct calls *calls, uint64_t socket);

/* Gives the call the exchanges that its helpers have begun since then. */
void calls_adopt_strays(struct calls *calls, struct call *call, uint64_t since_ns);

/*
 * The call waits for a socket, which its loop may have written to outside the task. It gets the
 * peer, but no count: the round trips between two looks at it are not seen.
 */
void calls_adopt_peer(struct calls *calls, struct call *call, uint64_t socket);

/* The last exchange on that socket, or else that its line of the application began; or NULL. */
const struct exchange *call_exchange_of(const struct call *call,
					const struct suspension *suspension);

/* Whether it can be off its thread's stack while it is open. */
static inline bool call_is_coroutine(const struct call *call)
{
	return call->facts.ending == ENDS_IN_AWAITER || call->facts.ending == ENDS_IN_CONTEXT;
}
