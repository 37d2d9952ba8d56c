/* What --listen serves, and to whom. */
#pragma once

#include "net/server.h"

/* A server_handler_fn, whose context is the agent. */
void routes_handle(void *agent, struct exchange *exchange);
