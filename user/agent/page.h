/* /: the HTML page, over a range of the store. Each is merged on a thread of its own. */
#pragma once

#include "agent/agent.h"

struct pages *pages_new(void);

/* After the server, whose end abandons them all. */
void pages_free(struct pages *pages);

void page_serve(struct agent *agent, struct exchange *exchange);
