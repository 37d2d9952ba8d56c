#include "model/tally.h"

#include <inttypes.h>

#define ADVICE_ABOVE_PERCENT 5

uint64_t tally_dropped(const struct tally *tally)
{
	uint64_t dropped = 0;

	for (size_t i = 0; i < tally->count; i++)
		if (tally->reasons[i].dropped)
			dropped += tally->reasons[i].samples;
	return dropped;
}

char *tally_describe(const struct tally *tally)
{
	char *text =
		xasprintf("%" PRIu64 " sample%s taken", tally->taken, tally->taken == 1 ? "" : "s");
	bool first = true;

	for (size_t i = 0; i < tally->count; i++) {
		const struct tally_reason *reason = &tally->reasons[i];
		char *head = text;

		if (!reason->samples)
			continue;
		text = xasprintf("%s%s %" PRIu64 " %s", head, first ? ";" : ",", reason->samples,
				 reason->text);
		free(head);
		first = false;
	}
	if (first) {
		char *head = text;

		text = xasprintf("%s, none lost", head);
		free(head);
	}
	return text;
}

const char *tally_advice(const struct tally *tally)
{
	const struct tally_reason *worst = NULL;
	uint64_t spoiled = 0;

	for (size_t i = 0; i < tally->count; i++) {
		const struct tally_reason *reason = &tally->reasons[i];

		if (!reason->advice)
			continue;
		spoiled += reason->samples;
		if (!worst || reason->samples > worst->samples)
			worst = reason;
	}
	return worst && 100 * spoiled > ADVICE_ABOVE_PERCENT * tally->taken ? worst->advice : NULL;
}
