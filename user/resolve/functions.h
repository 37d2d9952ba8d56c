/*
 * The Python functions that samples have met, each once however many CPUs and forked workers run
 * it.
 *
 * A large program has more of them than the kernel's caches hold, and the same ones are described
 * again and again. So a function outlasts its slots, and only one that is new is charged for.
 */
#pragma once

#include <sys/queue.h>

#include "runtime/runtime.h"

struct function {
	struct code *code;
	const char *file; /* a suffix of the code's path */
	enum frame_origin origin;
	struct table frames; /* by line, each for free() */

	uint64_t hash;	 /* of the code */
	uint64_t digest; /* of the record that last described it whole, or 0 */
	size_t users;

	/* While it has no users: who had it last, and when. */
	struct function_account *account;
	uint64_t unused_since_ns;
	TAILQ_ENTRY(function) unused_link;
};

/* What one process may still spend on new functions, and the unused ones that are kept for it. */
struct function_account {
	struct budget budget;
	TAILQ_HEAD(, function) unused; /* oldest first */
};

struct functions *functions_new(bool full_filenames);
void functions_free(struct functions *functions);

void function_account_open(struct function_account *account);
void function_account_close(struct functions *functions, struct function_account *account);

/* Whether it can pay for having a function described again. If so, it has. */
bool function_account_pay_retry(struct function_account *account);

/* The function in a RECORD_CODE of `size` bytes; NULL if it is unreadable or over the budget. */
struct function *function_get(struct functions *functions, struct function_account *account,
			      struct instance *instance, const struct raw_code *raw, size_t size);
void function_put(struct functions *functions, struct function_account *account,
		  struct function *function);
