/* /debug/pprof/profile: the next few seconds as pprof, as a Go program would serve them. */
#pragma once

#include "agent/agent.h"

struct scrapes *scrapes_new(void);

/* After the server, whose end abandons them all. */
void scrapes_free(struct scrapes *scrapes);

void scrape_serve(struct agent *agent, struct exchange *exchange);

/* Answers each one that is under way with what it has. */
void scrapes_end(struct scrapes *scrapes, uint64_t now_ns);
