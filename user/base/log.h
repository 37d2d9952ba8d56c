/* Messages for the user, on stderr. */
#pragma once

#include "base/util.h"

/* Prints "pybpf: MESSAGE". Control characters other than newlines are made harmless. */
void log_info(const char *format, ...) PRINTF(1);

/* The same, but only after --verbose. */
void log_debug(const char *format, ...) PRINTF(1);

void log_set_verbose(bool verbose);
bool log_is_verbose(void);

/* While a program owns the screen, it takes the messages instead. NULL restores stderr. */
void log_redirect(void (*sink)(void *context, const char *message), void *context);
