#include "agent/store_writer.h"

#include <malloc.h>
#include <string.h>

#include "agent/selection.h"
#include "agent/thread.h"
#include "base/log.h"

#define WAITING_MAX 32

struct closed_window {
	struct profile *profile;
	struct labels labels;
};

struct archive {
	struct store store;
	struct shipper *shippers[RECEIVER_COUNT];
	pthread_t thread;
	bool failing; /* the thread's own */

	pthread_mutex_t lock; /* over all that follows */
	pthread_cond_t changed;
	struct closed_window waiting[WAITING_MAX];
	uint64_t added, handled;
	struct retention retention;
	struct archive_stats stats;
	bool closing;
};

static void say_how_it_went(struct archive *archive, int result, const struct error *error)
{
	if (result && !archive->failing)
		log_info("%.*s\nSampling goes on, but windows are lost until they can be stored.",
			 (int)strcspn(error->text, "\n"), error->text);
	else if (!result && archive->failing)
		log_info("windows are being stored again");
	archive->failing = result;
}

static int store_window(struct archive *archive, const struct closed_window *window,
			struct retention retention)
{
	const struct profile_info *info = profile_about(window->profile);
	struct span span = { info->start_wall_ns, info->duration_ns };
	struct excerpt whole = { .timeline = true, .stamp = &window->labels };
	bool expected[RECEIVER_COUNT];
	struct error error;
	size_t size;
	char *bytes = profile_excerpt_pprof(window->profile, &whole, &size);
	int result;

	for (int i = 0; i < RECEIVER_COUNT; i++)
		expected[i] = shipper_expect(archive->shippers[i], span);
	result = store_put(&archive->store, span, bytes, size, &error);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		if (expected[i])
			shipper_offer(archive->shippers[i], span, !result);
	store_prune(&archive->store, retention, clock_wall());
	say_how_it_went(archive, result, &error);
	free(bytes);
	return result;
}

static void take_stock(struct archive *archive)
{
	archive->stats.windows = archive->store.windows.count;
	archive->stats.bytes = archive->store.bytes;
}

static void *archive_run(void *context)
{
	struct archive *archive = context;

	pthread_mutex_lock(&archive->lock);
	while (archive->handled < archive->added || !archive->closing) {
		struct closed_window *window = &archive->waiting[archive->handled % WAITING_MAX];
		struct retention retention = archive->retention;
		int result;

		if (archive->handled == archive->added) {
			pthread_cond_wait(&archive->changed, &archive->lock);
			continue;
		}
		pthread_mutex_unlock(&archive->lock);
		result = store_window(archive, window, retention);
		profile_free(window->profile);
		labels_release(&window->labels);
		malloc_trim(0); /* or the agent would stay as large as its busiest window */
		pthread_mutex_lock(&archive->lock);
		if (!result)
			archive->stats.written++;
		else
			archive->stats.lost[result == -ENOSPC || result == -EDQUOT
						    ? WINDOW_DISK_FULL
						    : WINDOW_WRITE_FAILED]++;
		take_stock(archive);
		archive->handled++;
		pthread_cond_broadcast(&archive->changed);
	}
	pthread_mutex_unlock(&archive->lock);
	return NULL;
}

struct archive *archive_open(const char *directory, struct error *error)
{
	struct archive *archive = xmalloc(sizeof(*archive));

	*archive = (struct archive){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	if (store_open(&archive->store, directory, error)) {
		store_close(&archive->store);
		free(archive);
		return NULL;
	}
	take_stock(archive);
	archive->shippers[RECEIVER_OTLP] = shipper_new(&protocol_otlp, &archive->store);
	archive->shippers[RECEIVER_PYROSCOPE] = shipper_new(&protocol_pyroscope, &archive->store);
	archive->thread = thread_start("pybpf-store", archive_run, archive);
	return archive;
}

void archive_close(struct archive *archive)
{
	if (!archive)
		return;
	pthread_mutex_lock(&archive->lock);
	archive->closing = true;
	pthread_cond_broadcast(&archive->changed);
	pthread_mutex_unlock(&archive->lock);
	pthread_join(archive->thread, NULL);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		shipper_free(archive->shippers[i]);
	store_close(&archive->store);
	free(archive);
}

int archive_prepare(struct archive *archive, const struct config *config, struct error *error)
{
	int result = 0;

	for (int i = 0; i < RECEIVER_COUNT && !result; i++)
		if (config->clients[i])
			result = shipper_prepare(archive->shippers[i], error);
	return result;
}

void archive_configure(struct archive *archive, struct config *config)
{
	pthread_mutex_lock(&archive->lock);
	archive->retention = (struct retention){ config_number(config, SETTING_KEEP),
						 config_number(config, SETTING_MAX_SIZE) };
	pthread_mutex_unlock(&archive->lock);
	for (int i = 0; i < RECEIVER_COUNT; i++) {
		shipper_use(archive->shippers[i], config->clients[i],
			    config_number(config, SETTING_OTLP_COMPRESSION));
		config->clients[i] = NULL;
	}
}

void archive_add(struct archive *archive, struct profile *window, const struct labels *labels)
{
	pthread_mutex_lock(&archive->lock);
	if (archive->added - archive->handled < WAITING_MAX) {
		struct closed_window *slot = &archive->waiting[archive->added++ % WAITING_MAX];

		slot->profile = window;
		labels_set_all(&slot->labels, labels);
		pthread_cond_broadcast(&archive->changed);
	} else {
		archive->stats.lost[WINDOW_DISK_SLOW]++;
		profile_free(window);
	}
	pthread_mutex_unlock(&archive->lock);
}

void archive_flush(struct archive *archive)
{
	pthread_mutex_lock(&archive->lock);
	while (archive->handled < archive->added)
		pthread_cond_wait(&archive->changed, &archive->lock);
	pthread_mutex_unlock(&archive->lock);
	for (int i = 0; i < RECEIVER_COUNT; i++)
		shipper_hurry(archive->shippers[i]);
}

bool archive_is_sending(struct archive *archive, bool patient)
{
	for (int i = 0; i < RECEIVER_COUNT; i++) {
		struct shipper_stats stats = shipper_stats(archive->shippers[i]);

		if (stats.queued && (patient || !stats.stuck))
			return true;
	}
	return false;
}

struct archive_stats archive_stats(struct archive *archive)
{
	struct archive_stats stats;

	pthread_mutex_lock(&archive->lock);
	stats = archive->stats;
	pthread_mutex_unlock(&archive->lock);
	return stats;
}

struct shipper *archive_shipper(const struct archive *archive, enum receiver_id receiver)
{
	return archive->shippers[receiver];
}
