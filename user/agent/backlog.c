#include "agent/backlog.h"

#include <string.h>

#include "base/table.h"

#define BACKOFF_FIRST_NS (250 * NS_PER_MS)
#define BACKOFF_MAX_NS (60 * NS_PER_S)
#define DEFERRAL_FIRST_NS (2 * NS_PER_S)

void backlog_add(struct backlog *backlog, struct span span)
{
	vec_push(&backlog->windows, (struct queued){ .span = span });
}

uint64_t backlog_due(const struct backlog *backlog)
{
	uint64_t first = UINT64_MAX;

	for (size_t at = 0; first && at < backlog->windows.count; at++)
		first = MIN(first, backlog->windows.items[at].deferred_until_ns);
	return MAX(first, MAX(backlog->backoff_until_ns, backlog->asked_until_ns));
}

/* The oldest that is not deferred; or the count, where there is none. */
static size_t oldest(const struct backlog *backlog)
{
	size_t at = 0;

	while (at < backlog->windows.count && backlog->windows.items[at].deferrals)
		at++;
	return at;
}

/* Probes take turns, because the second window may be as bad as the first. */
size_t backlog_next(const struct backlog *backlog, uint64_t now_ns)
{
	size_t first = oldest(backlog), count = backlog->windows.count;

	if (backlog->probing && first + 1 < count)
		return first + 1 + backlog->probes % (count - first - 1);
	/* One that has been deferred comes only after those that may still be taken at once. */
	if (first < count)
		return first;
	for (size_t at = 0; at < count; at++)
		if (backlog->windows.items[at].deferred_until_ns <= now_ns)
			return at;
	return 0;
}

bool backlog_gives_up(const struct backlog *backlog, size_t at)
{
	const struct queued *window = &backlog->windows.items[at];

	return window->deferrals >= DEFERRALS_MAX && backlog->accepted > window->accepted_then;
}

/* From half to one and a half times as long, so that a fleet does not come back all at once. */
static uint64_t with_jitter(uint64_t ns, uint64_t now_ns)
{
	return ns / 2 + hash_number(now_ns) % ns;
}

/* A failure counts against a window only if the receiver has taken another since the last. */
static void defer(struct backlog *backlog, struct queued *window, uint64_t now_ns)
{
	uint64_t wait = DEFERRAL_FIRST_NS;

	if (backlog->accepted > window->accepted_then && window->deferrals < DEFERRALS_MAX)
		window->deferrals++;
	for (int i = 1; i < window->deferrals; i++)
		wait += wait / 2;
	window->accepted_then = backlog->accepted;
	window->deferred_until_ns = now_ns + wait;
}

static bool is_suspect(const struct queued *window)
{
	return window->ambiguous_failures >= PROBE_AFTER_AMBIGUOUS ||
	       window->failures >= PROBE_AFTER_FAILURES;
}

static void back_off(struct backlog *backlog, uint64_t asked_ns, uint64_t now_ns)
{
	backlog->backoff_ns =
		MIN(MAX(backlog->backoff_ns * 3 / 2, BACKOFF_FIRST_NS), BACKOFF_MAX_NS);
	if (asked_ns)
		backlog->asked_until_ns = now_ns + asked_ns;
	else
		backlog->backoff_until_ns = now_ns + with_jitter(backlog->backoff_ns, now_ns);
}

/* A probe follows the failure at once, so that the end of an outage seldom falls between them. */
static void note_failure(struct backlog *backlog, size_t at, struct outcome outcome,
			 uint64_t now_ns)
{
	struct queued *window = &backlog->windows.items[at];
	bool is_oldest = at == oldest(backlog);
	bool at_fault = window->deferrals && backlog->accepted > window->accepted_then;

	if (window->deferrals)
		defer(backlog, window, now_ns);
	window->failures = MIN(window->failures + 1, PROBE_AFTER_FAILURES);
	window->ambiguous_failures =
		MIN(window->ambiguous_failures + outcome.ambiguous, PROBE_AFTER_AMBIGUOUS);
	backlog->probing = is_oldest && is_suspect(window) && at + 1 < backlog->windows.count;
	if (outcome.asked_ns || !(backlog->probing || at_fault))
		back_off(backlog, outcome.asked_ns, now_ns);
}

void backlog_conclude(struct backlog *backlog, size_t at, struct outcome outcome, uint64_t now_ns)
{
	struct queued *windows = backlog->windows.items;
	size_t first = oldest(backlog);
	bool was_probe = at > first;

	backlog->probes += was_probe && !outcome.done;
	if (outcome.accepted) {
		backlog->accepted++;
		backlog->backoff_ns = backlog->probes = 0;
		backlog->probing = false;
		windows[at].failures = windows[at].ambiguous_failures = 0;
		windows[at].deferrals = MIN(windows[at].deferrals, 1);
		if (was_probe)
			defer(backlog, &windows[first], now_ns);
	}
	if (outcome.done)
		memmove(windows + at, windows + at + 1,
			(--backlog->windows.count - at) * sizeof(*windows));
	else
		note_failure(backlog, at, outcome, now_ns);
	backlog->probing &= oldest(backlog) + 1 < backlog->windows.count;
}
