/* Finds the stacks that add to the containers that are growing. */
#pragma once

#include "model/heap_report.h"

struct adders *adders_new(void);
void adders_free(struct adders *adders);

/* Chooses the top growers of a report to be watched. */
void adders_choose(struct adders *adders, const struct heap_report *report);

/* Watches for at most this long, or says why it cannot. False if the user interrupted it. */
bool adders_watch(struct adders *adders, uint64_t duration_ns);

/* Gives each holder that was watched the stack that was seen most often. */
void adders_name(const struct adders *adders, struct heap_report *report);
