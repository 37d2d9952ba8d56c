/* Wall time for the asyncio tasks that are on no thread's stack. */
#pragma once

struct latency;

/* Lists them again and again as the event loop runs, and hands over a sample for each. */
struct suspended *suspended_start(struct latency *latency);

/* Does so now, for the time since the last listing. These two allow NULL. */
void suspended_count(struct suspended *suspended);
void suspended_stop(struct suspended *suspended);
