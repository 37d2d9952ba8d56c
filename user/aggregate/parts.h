/*
 * Adds up where the time of requests went. A list keeps a part for each thing, peer and site, where
 * a site is the innermost line of the application. Its stack is what the samples there have in
 * common.
 */
#pragma once

#include "model/request.h"

/* Past this, the time of a new site goes to another of the same kind, and a new peer has no name.
 */
#define PARTS_MAX 64

/* The innermost Python frame that is not a library's, or NULL. */
const struct frame *stack_site(const struct stack *stack);

/* It copies what it keeps. */
void parts_add(part_list *parts, const struct request_part *part);
/* Takes up to `duration_ns` off the parts of this kind. */
void parts_shorten(part_list *parts, const char *what, uint64_t duration_ns);

void parts_release(part_list *parts);

/*
 * One part for each thing and peer, longest first, with the stack of its longest site. They add up
 * to `duration_ns`: a shortfall of up to `slack_ns` is put down to sampling, and a larger one is
 * PART_UNKNOWN. The result borrows from `parts`, and is for vec_release().
 */
part_list parts_fit(const part_list *parts, uint64_t duration_ns, uint64_t slack_ns);

/* The same for one request, sampled with this period. */
part_list parts_of_request(const part_list *parts, uint64_t duration_ns, uint64_t period_ns);
