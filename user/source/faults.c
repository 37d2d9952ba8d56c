/* Page faults: who touches new memory. */
#include "kernel/faults.h"

#include "source/source.h"

/*
 * A stack for every fault would slow a thread that does nothing else by half. The number is prime,
 * so that it does not fall in step with a loop that takes a few faults in each round.
 */
#define FAULTS_PER_SAMPLE 31

struct faults {
	struct source_host *host;
	struct measure measure;
	struct fault_events *events;
};

static void *faults_open(struct source_host *host, struct error *error)
{
	struct faults faults = { host, mode_measure(MODE_FAULTS, 0),
				 fault_events_open(host->kernel, host->cgroup_fd, FAULTS_PER_SAMPLE,
						   error) };

	return faults.events ? xmemdup(&faults, sizeof(faults)) : NULL;
}

static void faults_close(void *source)
{
	struct faults *faults = source;

	fault_events_close(faults->events);
	free(faults);
}

static void faults_take(void *source, const struct source_record *record)
{
	struct faults *faults = source;
	struct sample sample = record->sample;

	sample.measure = &faults->measure;
	sample.count = FAULTS_PER_SAMPLE;
	faults->host->emit_sample(faults->host, &sample);
}

static bool faults_after_drain(void *source, enum flush why)
{
	if (why == FLUSH_TICK)
		fault_events_poll(((struct faults *)source)->events);
	return true;
}

const struct source_ops source_faults = {
	.triggers = 1 << TRIGGER_FAULT,
	.open = faults_open,
	.close = faults_close,
	.take = faults_take,
	.after_drain = faults_after_drain,
};
