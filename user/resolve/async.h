/* The pass that puts a stack under its task, and that under the coroutines that await it. */
#pragma once

#include "resolve/codes.h"
#include "resolve/draft.h"

struct splicer_hooks {
	void *context;

	/* Optional. The walker is to use this for the process from now on; NULL when it ends. */
	void (*task_layout)(void *context, int pid, const struct task_layout *layout);
};

struct splicer *splicer_new(struct codes *codes, const struct splicer_hooks *hooks, bool numbered);
void splicer_free(struct splicer *splicer);

/* Leaves a stack that runs no task as it is. The frames that it adds last until the next call. */
void splicer_apply(struct splicer *splicer, const struct instance *instance,
		   const struct raw_sample *raw, struct draft *draft);

void splicer_forget(struct splicer *splicer, const struct instance *instance);
