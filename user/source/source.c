#include "source/source.h"

void source_record_read_details(struct source_record *record)
{
	const struct raw_sample *raw = record->raw;

	for (int key = 0; key < DETAILS; key++)
		record->details[key] = DETAIL_ABSENT;
	for (uint32_t at = raw->length; at && WORD_TAG(raw->words[at - 1]) == WORD_DETAIL; at--) {
		uint64_t value = WORD_VALUE(raw->words[at - 1]), key = value >> DETAIL_BITS;

		if (key < DETAILS)
			record->details[key] = (int64_t)(value & DETAIL_MAX);
	}
}

struct thread_event event_ending(enum event_kind kind, const struct sample *sample, uint64_t end_ns,
				 uint64_t duration_ns)
{
	return (struct thread_event){
		.kind = kind,
		.time_ns = end_ns - duration_ns,
		.duration_ns = duration_ns,
		.stack = sample->stack,
		.labels = sample->labels,
		.process = sample->process,
		.tid = sample->tid,
	};
}
