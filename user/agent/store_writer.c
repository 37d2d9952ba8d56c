#include "agent/store_writer.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "agent/selection.h"
#include "agent/summary.h"
#include "base/log.h"
#include "base/thread.h"

#define WAITING_MAX 32

struct closed_window {
	struct profile *profile;
	struct labels labels;
};

struct store_writer {
	struct store store;
	struct shipper *shippers[RECEIVER_COUNT];
	struct summary_backfill *backfill;
	pthread_t thread;
	bool failing; /* the thread's own, as is the next */
	uint64_t summary_bytes;
	char opened[32]; /* a path to the store that was opened, whatever has since taken its name
			  */

	pthread_mutex_t lock; /* over all that follows */
	pthread_cond_t changed;
	struct closed_window waiting[WAITING_MAX];
	uint64_t added, handled;
	struct retention retention;
	struct store_writer_stats stats;
	bool closing;
};

static void say_how_it_went(struct store_writer *writer, int result, const struct error *error)
{
	if (result && !writer->failing)
		log_info("%.*s\nSampling goes on, but windows are lost until they can be stored.",
			 (int)strcspn(error->text, "\n"), error->text);
	else if (!result && writer->failing)
		log_info("windows are being stored again");
	writer->failing = result;
}

static void summarise(const struct store_writer *writer, struct span span,
		      const struct closed_window *window)
{
	char *fields = summary_of_window(window->profile, &window->labels);

	summary_append(writer->opened, span, fields);
	free(fields);
}

/* The summaries go with their windows, and count towards the size. */
static void prune(struct store_writer *writer, struct retention retention)
{
	struct store *store = &writer->store;

	retention.bytes -= MIN(retention.bytes, writer->summary_bytes);
	store_prune(store, retention, clock_wall());
	if (store->windows.count)
		writer->summary_bytes =
			summary_prune(writer->opened, store->windows.items[0].span.start_ns);
}

static int store_window(struct store_writer *writer, const struct closed_window *window,
			struct retention retention)
{
	const struct profile_info *info = profile_about(window->profile);
	struct span span = { info->start_wall_ns, info->duration_ns };
	struct selection whole = { .timeline = true, .stamp = &window->labels };
	bool expected[RECEIVER_COUNT];
	struct error error;
	size_t size;
	char *bytes = profile_selection_pprof(window->profile, &whole, &size);
	int result;

	for (int i = 0; i < RECEIVER_COUNT; i++)
		expected[i] = shipper_expect(writer->shippers[i], span);
	result = store_put(&writer->store, span, bytes, size, &error);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		if (expected[i])
			shipper_offer(writer->shippers[i], span, !result);
	if (!result)
		summarise(writer, span, window);
	prune(writer, retention);
	say_how_it_went(writer, result, &error);
	free(bytes);
	return result;
}

static void take_stock(struct store_writer *writer)
{
	writer->stats.windows = writer->store.windows.count;
	writer->stats.bytes = writer->store.bytes;
}

static void *store_writer_run(void *context)
{
	struct store_writer *writer = context;

	pthread_mutex_lock(&writer->lock);
	while (writer->handled < writer->added || !writer->closing) {
		struct closed_window *window = &writer->waiting[writer->handled % WAITING_MAX];
		struct retention retention = writer->retention;
		int result;

		if (writer->handled == writer->added) {
			pthread_cond_wait(&writer->changed, &writer->lock);
			continue;
		}
		pthread_mutex_unlock(&writer->lock);
		result = store_window(writer, window, retention);
		profile_free(window->profile);
		labels_release(&window->labels);
		malloc_trim(0); /* or the agent would stay as large as its busiest window */
		pthread_mutex_lock(&writer->lock);
		if (!result)
			writer->stats.written++;
		else
			writer->stats.lost[result == -ENOSPC || result == -EDQUOT
						   ? WINDOW_DISK_FULL
						   : WINDOW_WRITE_FAILED]++;
		take_stock(writer);
		writer->handled++;
		pthread_cond_broadcast(&writer->changed);
	}
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

struct store_writer *store_writer_open(const char *directory, struct error *error)
{
	struct store_writer *writer = xmalloc(sizeof(*writer));

	*writer = (struct store_writer){ .lock = PTHREAD_MUTEX_INITIALIZER,
					 .changed = PTHREAD_COND_INITIALIZER };
	if (store_open(&writer->store, directory, error)) {
		store_close(&writer->store);
		free(writer);
		return NULL;
	}
	take_stock(writer);
	writer->shippers[RECEIVER_OTLP] = shipper_new(&protocol_otlp, &writer->store);
	writer->shippers[RECEIVER_PYROSCOPE] = shipper_new(&protocol_pyroscope, &writer->store);
	snprintf(writer->opened, sizeof(writer->opened), "/proc/self/fd/%d", writer->store.fd);
	writer->backfill = summary_backfill_start(writer->opened);
	writer->thread = thread_start("pybpf-store", store_writer_run, writer);
	return writer;
}

void store_writer_close(struct store_writer *writer)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	writer->closing = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	summary_backfill_stop(writer->backfill);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		shipper_free(writer->shippers[i]);
	store_close(&writer->store);
	free(writer);
}

int store_writer_prepare(struct store_writer *writer, const struct config *config,
			 struct error *error)
{
	int result = 0;

	for (int i = 0; i < RECEIVER_COUNT && !result; i++)
		if (config->clients[i])
			result = shipper_prepare(writer->shippers[i], error);
	return result;
}

/* Whoever writes "keep = 30" may mean days, so that removes only what is stored from then on. */
static void set_retention(struct retention *retention, const struct config *config)
{
	uint64_t age_ns = config_number(config, SETTING_KEEP);

	if (!config_keep_lacks_unit(config))
		retention->spared_until_ns = 0;
	else if (age_ns != retention->age_ns || !retention->spared_until_ns)
		retention->spared_until_ns = clock_wall();
	retention->age_ns = age_ns;
	retention->bytes = config_number(config, SETTING_MAX_SIZE);
}

void store_writer_configure(struct store_writer *writer, struct config *config)
{
	struct packing packing = {
		.compress = config_number(config, SETTING_OTLP_COMPRESSION),
		.fixed_version = labels_find(&config->labels, LABEL_VERSION) ||
				 labels_find(&config->labels, "service.version"),
		.fixed_request = labels_find(&config->labels, LABEL_REQUEST),
	};

	pthread_mutex_lock(&writer->lock);
	set_retention(&writer->retention, config);
	pthread_mutex_unlock(&writer->lock);
	for (int i = 0; i < RECEIVER_COUNT; i++) {
		shipper_use(writer->shippers[i], config->clients[i], packing);
		config->clients[i] = NULL;
	}
}

void store_writer_add(struct store_writer *writer, struct profile *window,
		      const struct labels *labels)
{
	pthread_mutex_lock(&writer->lock);
	if (writer->added - writer->handled < WAITING_MAX) {
		struct closed_window *slot = &writer->waiting[writer->added++ % WAITING_MAX];

		slot->profile = window;
		labels_set_all(&slot->labels, labels);
		pthread_cond_broadcast(&writer->changed);
	} else {
		writer->stats.lost[WINDOW_DISK_SLOW]++;
		profile_free(window);
	}
	pthread_mutex_unlock(&writer->lock);
}

void store_writer_flush(struct store_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	while (writer->handled < writer->added)
		pthread_cond_wait(&writer->changed, &writer->lock);
	pthread_mutex_unlock(&writer->lock);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		shipper_hurry(writer->shippers[i]);
}

bool store_writer_is_sending(struct store_writer *writer, bool or_stuck)
{
	for (int i = 0; i < RECEIVER_COUNT; i++) {
		struct shipper_stats stats = shipper_stats(writer->shippers[i]);

		if (stats.queued && (or_stuck || !stats.stuck))
			return true;
	}
	return false;
}

struct store_writer_stats store_writer_stats(struct store_writer *writer)
{
	struct store_writer_stats stats;

	pthread_mutex_lock(&writer->lock);
	stats = writer->stats;
	pthread_mutex_unlock(&writer->lock);
	return stats;
}

struct shipper *store_writer_shipper(const struct store_writer *writer, enum receiver_id receiver)
{
	return writer->shippers[receiver];
}
