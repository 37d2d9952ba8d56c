/* Why the kernel will not have us, in words that say what to do about it. */
#pragma once

#include "base/error.h"

/* Fails if it is plain beforehand that loading would. */
int refusal_foresee(struct error *error);

/* Explains `err`, which came of trying to do `what`, and returns it. */
int refusal_explain(int err, const char *what, struct error *error);
