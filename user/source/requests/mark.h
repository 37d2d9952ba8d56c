/* What the kernel has said of a sample's request. */
#pragma once

#include "bpf/abi.h"
#include "model/span.h"

/* False if the sample has no such words. */
bool mark_read(const struct raw_sample *raw, struct raw_request *mark);

struct span_ids mark_span(const struct raw_request *mark);

/* Printable, and for free(); NULL if it was not read. `is_url` cuts off a query string. */
char *mark_target(const struct raw_request *mark, bool is_url);
