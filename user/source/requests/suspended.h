/* The time of the requests that are on no thread's stack, from looking at them now and then. */
#pragma once

#include "source/requests/entries.h"

struct suspended *suspended_new(struct source_host *host, struct request_program *program,
				struct entries *entries, struct request_names *names);
void suspended_free(struct suspended *suspended);

/* For a process that has ended. */
void suspended_forget(struct server *server);

/* Decides, for a call that ends, on the time in which its loop did not poll. */
void suspended_settle(struct server *server, struct call *call, bool was_ready);
