/* Reads what a suspended request waits for: see struct request_ops. */
#pragma once

#include "runtime/runtime.h"

struct follower *follower_new(const struct instance *instance, const struct task_query *query);
void follower_free(struct follower *follower);
void follower_read(struct follower *follower, const struct request_handle *request,
		   struct request_standing *standing);
bool follower_has_finished(struct follower *follower, const struct request_handle *request);
