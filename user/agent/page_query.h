/* What the agent's page is asked for, and the page that answers it. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "net/server.h"

/* It copies all that it needs, so that any thread may then write the page. */
struct page_query *page_query_new(const struct exchange *exchange, const char *directory);
void page_query_free(struct page_query *query);

/* Whether it covers at most an hour, and so will not take long. */
bool page_query_is_brief(const struct page_query *query);

/* Returns the HTTP status. A mistake gets its page too, with the message beside the form. */
int page_query_answer(struct page_query *query, const atomic_bool *cancelled, FILE *out);
