/* Additions to containers: who makes a list, a dict or a set longer. */
#include "kernel/additions.h"

#include "base/log.h"
#include "kernel/watchpoint.h"
#include "source/source.h"

struct additions {
	struct source_host *host;
	struct measure measure;
	struct length_watches *watches;
};

static void *additions_open(struct source_host *host, struct error *error)
{
	struct additions additions = { host, measure_of_type("additions", "count"),
				       length_watches_open(host->kernel, error) };

	return additions.watches ? xmemdup(&additions, sizeof(additions)) : NULL;
}

static void additions_close(void *source)
{
	length_watches_close(((struct additions *)source)->watches);
	free(source);
}

static void additions_take(void *source, const struct source_record *record)
{
	struct additions *additions = source;
	struct sample sample = record->sample;

	if (record->details[DETAIL_WATCH] == DETAIL_ABSENT)
		return;
	sample.measure = &additions->measure;
	sample.count = 1;
	sample.container = record->details[DETAIL_WATCH];
	additions->host->emit_sample(additions->host, &sample);
}

/* The writes that a watch may see would be spent if it were set before the run begins. */
static void watch_all(struct additions *additions)
{
	const struct session_options *options = additions->host->options;
	int failure = 0;

	for (size_t at = 0; at < options->container_count; at++) {
		const struct watched_container *container = &options->containers[at];
		int err = length_watches_add(additions->watches, container->pid,
					     container->length_address, container->length, at);

		if (err && err != -ESRCH && err != failure)
			log_info("cannot set a watchpoint in pid %d: %s", container->pid,
				 watchpoint_failure(-(failure = err)));
	}
}

static void additions_before_drain(void *source, enum flush why)
{
	if (why == FLUSH_START)
		watch_all(source);
	length_watches_poll(((struct additions *)source)->watches);
}

const struct source_ops source_additions = {
	.triggers = 1 << TRIGGER_ADDITION,
	.open = additions_open,
	.close = additions_close,
	.take = additions_take,
	.before_drain = additions_before_drain,
};
