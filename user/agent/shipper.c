#include "agent/shipper.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/queue.h"
#include "agent/store_read.h"
#include "agent/thread.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"

#define BACKOFF_FIRST_NS (250 * NS_PER_MS)
#define BACKOFF_MAX_NS (60 * NS_PER_S)
#define RETRY_AFTER_MIN_NS (100 * NS_PER_MS)
#define RETRY_AFTER_MAX_NS (3600 * NS_PER_S)
#define LAST_REQUEST_NS (2 * NS_PER_S)

struct shipper {
	const struct protocol *protocol;
	const struct store *store;
	int queue, cancel_fd; /* -1 until it is prepared */
	pthread_t thread;

	pthread_mutex_t lock; /* over this group */
	pthread_cond_t changed;
	span_list queued;
	struct client *next_client;
	bool has_next, next_compress, stopping;
	uint64_t backoff_until_ns, asked_until_ns;
	struct shipper_stats stats;

	/* The thread's own. */
	struct client *client;
	bool compress;
	uint64_t backoff_ns;
	char *complaint; /* the last, so as not to repeat it */
};

/* What came of one try at a window. */
struct attempt {
	bool later;
	enum window_result result; /* unless later */
	uint64_t asked_ns;	   /* by Retry-After, or 0 */
	uint64_t bytes;
};

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
}

static void complain(struct shipper *shipper, enum verdict verdict, const char *why)
{
	const char *address = client_address(shipper->client);
	void (*say)(const char *format, ...) =
		why && shipper->complaint && !strcmp(why, shipper->complaint) ? log_debug
									      : log_info;

	if (why && verdict == VERDICT_LATER)
		say("cannot send to %s: %s\nWindows are kept, and will be sent when it answers.",
		    address, why);
	else if (why)
		say("%s rejected a window: %s\nIt stays in the store, and is not sent again.",
		    address, why);
	else if (shipper->complaint)
		say("%s is taking windows again", address);
	free(shipper->complaint);
	shipper->complaint = why ? xstrdup(why) : NULL;
}

static enum verdict send_payload(struct shipper *shipper, const struct payload *payload,
				 struct attempt *attempt)
{
	struct client_request request = { payload->query, payload->headers, payload->body,
					  payload->size, shipper->cancel_fd };
	struct client_response response;
	enum verdict verdict;
	struct error error;
	char *why;

	if (client_post(shipper->client, &request, &response, &error)) {
		complain(shipper, VERDICT_LATER, error.text);
		return VERDICT_LATER;
	}
	verdict = response_judge(&response, &why);
	complain(shipper, verdict, why);
	free(why);
	if (verdict != VERDICT_LATER)
		attempt->bytes += payload->size;
	else if (response.has_retry_after)
		attempt->asked_ns =
			MIN(MAX(response.retry_after_ns, RETRY_AFTER_MIN_NS), RETRY_AFTER_MAX_NS);
	return verdict;
}

static bool is_stopping(struct shipper *shipper)
{
	return __atomic_load_n(&shipper->stopping, __ATOMIC_RELAXED);
}

static void send_window(struct shipper *shipper, struct span span, const struct profile *window,
			struct attempt *attempt)
{
	size_t done = queue_progress(shipper->queue, span), tried = 0, accepted = 0, rejected = 0;
	struct payload payload;

	while (!attempt->later &&
	       shipper->protocol->pack(window, done, shipper->compress, &payload)) {
		enum verdict verdict = tried++ && is_stopping(shipper)
					       ? VERDICT_LATER
					       : send_payload(shipper, &payload, attempt);

		free(payload.query);
		free(payload.body);
		accepted += verdict == VERDICT_ACCEPTED;
		rejected += verdict == VERDICT_REJECTED;
		if (!(attempt->later = verdict == VERDICT_LATER))
			queue_set_progress(shipper->queue, span, ++done);
	}
	attempt->result = accepted == tried  ? RESULT_SENT
			  : rejected == done ? RESULT_REJECTED
					     : RESULT_PARTIAL;
}

static struct attempt try_window(struct shipper *shipper, struct span span)
{
	char *path = store_path(shipper->store, span);
	struct attempt attempt = { .result = RESULT_CORRUPT };
	struct profile *window = NULL;
	struct stat status;
	struct error error;

	if (lstat(path, &status))
		attempt.result = RESULT_EXPIRED;
	else if ((window = store_window_read(path, &status, &error)))
		send_window(shipper, span, window, &attempt);
	else /* Being out of descriptors is no fault of the window's. */
		attempt.later = errno == EMFILE || errno == ENFILE;
	if (!attempt.later && attempt.result == RESULT_CORRUPT)
		store_say_skipped(&error);
	if (!attempt.later)
		queue_remove(shipper->queue, span);
	profile_free(window);
	free(path);
	return attempt;
}

/* From half to one and a half times as long, so that a fleet does not come back all at once. */
static uint64_t with_jitter(uint64_t ns)
{
	return ns / 2 + hash_number(clock_now() ^ clock_wall() << 20) % ns;
}

static void conclude(struct shipper *shipper, const struct attempt *attempt)
{
	span_list *queued = &shipper->queued;

	shipper->stats.bytes += attempt->bytes;
	if (!attempt->later) {
		memmove(queued->items, queued->items + 1, --queued->count * sizeof(*queued->items));
		shipper->stats.windows[attempt->result]++;
		if (attempt->result < RESULT_EXPIRED)
			shipper->backoff_ns = 0;
		return;
	}
	shipper->stats.retries++;
	shipper->backoff_ns =
		MIN(MAX(shipper->backoff_ns * 3 / 2, BACKOFF_FIRST_NS), BACKOFF_MAX_NS);
	if (attempt->asked_ns)
		shipper->asked_until_ns = clock_now() + attempt->asked_ns;
	else
		shipper->backoff_until_ns = clock_now() + with_jitter(shipper->backoff_ns);
}

static void adopt_client(struct shipper *shipper)
{
	struct client *old = shipper->client, *new = shipper->next_client;

	if (!old || !new || strcmp(client_address(old), client_address(new)))
		shipper->asked_until_ns = 0;
	shipper->backoff_ns = shipper->backoff_until_ns = 0;
	shipper->client = new;
	shipper->compress = shipper->next_compress;
	shipper->next_client = NULL;
	shipper->has_next = false;
	client_free(old);
}

static uint64_t due_at(const struct shipper *shipper)
{
	return MAX(shipper->backoff_until_ns, shipper->asked_until_ns);
}

static void *shipper_run(void *context)
{
	struct shipper *shipper = context;

	pthread_mutex_lock(&shipper->lock);
	while (!shipper->stopping) {
		struct timespec due = to_timespec(due_at(shipper));
		struct attempt attempt;
		struct span span;

		if (shipper->has_next) {
			adopt_client(shipper);
		} else if (!shipper->client || !shipper->queued.count) {
			pthread_cond_wait(&shipper->changed, &shipper->lock);
		} else if (clock_now() < due_at(shipper)) {
			pthread_cond_clockwait(&shipper->changed, &shipper->lock, CLOCK_MONOTONIC,
					       &due);
		} else {
			span = shipper->queued.items[0];
			pthread_mutex_unlock(&shipper->lock);
			attempt = try_window(shipper, span);
			pthread_mutex_lock(&shipper->lock);
			conclude(shipper, &attempt);
		}
	}
	pthread_mutex_unlock(&shipper->lock);
	return NULL;
}

struct shipper *shipper_new(const struct protocol *protocol, const struct store *store)
{
	struct shipper *shipper = xmalloc(sizeof(*shipper));

	*shipper = (struct shipper){ protocol,
				     store,
				     -1,
				     -1,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	return shipper;
}

int shipper_prepare(struct shipper *shipper, struct error *error)
{
	int queue;

	if (shipper->queue >= 0)
		return 0;
	queue = queue_open(shipper->store, shipper->protocol->name, &shipper->queued, error);
	if (queue < 0)
		return queue;
	shipper->queue = queue;
	shipper->cancel_fd = eventfd(0, EFD_CLOEXEC);
	shipper->thread = thread_start("pybpf-ship", shipper_run, shipper);
	return 0;
}

static void unlock_and_wake(struct shipper *shipper)
{
	pthread_cond_signal(&shipper->changed);
	pthread_mutex_unlock(&shipper->lock);
}

void shipper_free(struct shipper *shipper)
{
	struct timespec patience = to_timespec(clock_now() + LAST_REQUEST_NS);

	if (shipper->queue >= 0) {
		pthread_mutex_lock(&shipper->lock);
		__atomic_store_n(&shipper->stopping, true, __ATOMIC_RELAXED);
		unlock_and_wake(shipper);
		if (pthread_clockjoin_np(shipper->thread, NULL, CLOCK_MONOTONIC, &patience)) {
			eventfd_write(shipper->cancel_fd, 1);
			pthread_join(shipper->thread, NULL);
		}
		close(shipper->cancel_fd);
		close(shipper->queue);
	}
	if (shipper->stats.enabled && shipper->queued.count)
		log_info("%zu window%s for %s will be sent when the agent next runs",
			 shipper->queued.count, shipper->queued.count == 1 ? "" : "s",
			 shipper->protocol->name);
	client_free(shipper->client);
	client_free(shipper->next_client);
	vec_release(&shipper->queued);
	free(shipper->complaint);
	free(shipper);
}

void shipper_use(struct shipper *shipper, struct client *client, bool compress)
{
	pthread_mutex_lock(&shipper->lock);
	client_free(shipper->next_client);
	shipper->next_client = client;
	shipper->next_compress = compress;
	shipper->has_next = true;
	shipper->stats.enabled = client;
	unlock_and_wake(shipper);
}

bool shipper_expect(struct shipper *shipper, struct span span)
{
	if (!shipper_stats(shipper).enabled)
		return false;
	/* Without its entry on disk it is still sent, unless the agent ends first. */
	queue_add(shipper->queue, span);
	return true;
}

void shipper_offer(struct shipper *shipper, struct span span, bool stored)
{
	if (!stored) {
		queue_remove(shipper->queue, span);
		return;
	}
	pthread_mutex_lock(&shipper->lock);
	vec_push(&shipper->queued, span);
	unlock_and_wake(shipper);
}

void shipper_hurry(struct shipper *shipper)
{
	pthread_mutex_lock(&shipper->lock);
	shipper->backoff_until_ns = 0;
	unlock_and_wake(shipper);
}

struct shipper_stats shipper_stats(struct shipper *shipper)
{
	struct shipper_stats stats;

	pthread_mutex_lock(&shipper->lock);
	stats = shipper->stats;
	if (stats.enabled && (stats.queued = shipper->queued.count))
		stats.oldest_ns = shipper->queued.items[0].start_ns;
	stats.stuck = clock_now() < due_at(shipper);
	pthread_mutex_unlock(&shipper->lock);
	return stats;
}

const char *shipper_name(const struct shipper *shipper)
{
	return shipper->protocol->name;
}
