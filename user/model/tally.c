#include "model/tally.h"

#include <inttypes.h>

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
