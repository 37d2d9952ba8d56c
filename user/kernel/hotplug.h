/*
 * Notices CPUs that come or go, as all but one do when the machine is suspended.
 *
 * The kernel switches off a CPU's perf events when it goes, for good and without a word, so they
 * have to be opened again. A look at the list of CPUs would miss one that is soon back.
 */
#pragma once

#include <stdbool.h>

/* NULL on a kernel that has no such thing, which the other two accept. */
struct hotplug *hotplug_watch(void);
void hotplug_close(struct hotplug *hotplug);

/* Since the last call. It makes no system call. */
bool hotplug_happened(struct hotplug *hotplug);
