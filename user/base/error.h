/* Errors that carry their explanation up to whoever can show it. */
#pragma once

#include <errno.h>

#include "base/util.h"

/* What failed and why; then, after a newline, what to do about it. */
struct error {
	char text[768];
};

void error_format(struct error *error, const char *format, ...) PRINTF(2);

/* Fills in `error` and evaluates to `code`, a negative errno. %m stands for that code. */
#define error_set(error, code, ...)                                                                \
	({                                                                                         \
		int code_ = (code);                                                                \
		errno = -code_;                                                                    \
		error_format(error, __VA_ARGS__);                                                  \
		code_;                                                                             \
	})

/* Prints it on stderr and returns 1, the exit status of a failure. */
int error_report(const struct error *error);
