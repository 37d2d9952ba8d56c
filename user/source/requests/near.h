/* Suggestions for a function's name that matches none. */
#pragma once

#include "runtime/requests.h"

/* The few of these "module:qualname" that are most like `name`, for free(); NULL if none is. */
char *names_near(const name_list *known, const char *name);
