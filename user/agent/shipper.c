#include "agent/shipper.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/backlog.h"
#include "agent/queue.h"
#include "agent/store_read.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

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
	struct backlog backlog;
	struct client *next_client;
	struct packing next_packing;
	bool has_next, stopping;
	struct shipper_stats stats;

	/* The thread's own. */
	struct client *client;
	struct packing packing;
	char *last_error; /* kept so as not to repeat it */
};

/* One try at a window. */
struct attempt {
	struct queued window;
	bool last_chance; /* for the first request that it makes */

	struct outcome outcome;
	enum window_result result; /* once it is done */
	uint64_t bytes;
};

static void log_verdict(struct shipper *shipper, enum verdict verdict, const char *why)
{
	const char *address = client_address(shipper->client);
	void (*say)(const char *format, ...) =
		why && shipper->last_error && !strcmp(why, shipper->last_error) ? log_debug
										: log_info;

	if (why && !verdict_is_final(verdict))
		say("cannot send to %s: %s\nWindows are kept, and will be sent when it answers.",
		    address, why);
	else if (why)
		say("%s rejected a window: %s\nIt stays in the store, and is not sent again.",
		    address, why);
	else if (shipper->last_error)
		say("%s is taking windows again", address);
	free(shipper->last_error);
	shipper->last_error = why ? xstrdup(why) : NULL;
}

static enum verdict post(struct shipper *shipper, const struct payload *payload, uint64_t *asked_ns,
			 char **why)
{
	struct client_request request = { payload->query, payload->headers, payload->body,
					  payload->size, shipper->cancel_fd };
	struct client_response response;
	struct error error;
	enum verdict verdict;

	if (client_post(shipper->client, &request, &response, &error)) {
		*why = xstrdup(error.text);
		return VERDICT_OUTAGE;
	}
	verdict = response_judge(shipper->protocol, &response, why);
	if (!verdict_is_final(verdict) && response.has_retry_after)
		*asked_ns =
			MIN(MAX(response.retry_after_ns, RETRY_AFTER_MIN_NS), RETRY_AFTER_MAX_NS);
	return verdict;
}

static enum verdict send_part(struct shipper *shipper, const struct split *split, size_t part,
			      struct attempt *attempt)
{
	struct payload payload = shipper->protocol->pack(split, part, shipper->packing);
	char *why;
	enum verdict verdict = post(shipper, &payload, &attempt->outcome.asked_ns, &why);

	if (!verdict_is_final(verdict) && attempt->last_chance)
		verdict = VERDICT_REJECTED;
	attempt->last_chance = false;
	log_verdict(shipper, verdict, why);
	if (verdict_is_final(verdict))
		attempt->bytes += payload.size;
	free(why);
	free(payload.query);
	free(payload.body);
	return verdict;
}

static bool is_stopping(struct shipper *shipper)
{
	return __atomic_load_n(&shipper->stopping, __ATOMIC_RELAXED);
}

/* A window with nothing in it takes no request, since Parca refuses an empty one. */
static void send_window(struct shipper *shipper, const struct profile *window,
			struct attempt *attempt)
{
	struct split split = split_window(window, &shipper->protocol->rules);
	size_t first = queue_progress(shipper->queue, attempt->window.span), part, rejected = 0;

	for (part = first; part < split.parts.count && (part == first || !is_stopping(shipper));
	     part++) {
		enum verdict verdict = send_part(shipper, &split, part, attempt);

		attempt->outcome.ambiguous = verdict == VERDICT_AMBIGUOUS;
		if (!verdict_is_final(verdict))
			break;
		attempt->outcome.accepted |= verdict != VERDICT_REJECTED;
		attempt->window.lost_a_request |= verdict != VERDICT_ACCEPTED;
		rejected += verdict == VERDICT_REJECTED;
		queue_set_progress(shipper->queue, attempt->window.span, part + 1);
	}
	attempt->outcome.done = part >= split.parts.count;
	attempt->result = !attempt->window.lost_a_request ? RESULT_SENT
			  : rejected == part		  ? RESULT_REJECTED
							  : RESULT_PARTIAL;
	split_release(&split);
}

static void try_window(struct shipper *shipper, struct attempt *attempt)
{
	char *path = store_path(shipper->store, attempt->window.span);
	struct profile *window = NULL;
	struct stat status;
	struct error error;

	if (lstat(path, &status)) {
		attempt->outcome.done = true;
		attempt->result = RESULT_EXPIRED;
	} else if ((window = store_window_read(path, &status, &error))) {
		send_window(shipper, window, attempt);
	} else if (errno != EMFILE && errno != ENFILE) { /* those are no fault of the window's */
		store_say_skipped(&error);
		attempt->outcome.done = true;
		attempt->result = RESULT_CORRUPT;
	}
	if (attempt->outcome.done)
		queue_remove(shipper->queue, attempt->window.span);
	profile_free(window);
	free(path);
}

/* The lock is held before and after, but not while it sends. */
static void try_next(struct shipper *shipper)
{
	struct backlog *backlog = &shipper->backlog;
	size_t at = backlog_next(backlog, clock_now());
	struct attempt attempt = { .window = backlog->windows.items[at],
				   .last_chance = backlog_gives_up(backlog, at) };

	pthread_mutex_unlock(&shipper->lock);
	try_window(shipper, &attempt);
	pthread_mutex_lock(&shipper->lock);
	shipper->stats.bytes += attempt.bytes;
	if (attempt.outcome.done)
		shipper->stats.windows[attempt.result]++;
	else
		shipper->stats.retries++;
	backlog->windows.items[at] = attempt.window;
	backlog_conclude(backlog, at, attempt.outcome, clock_now());
}

static void adopt_client(struct shipper *shipper)
{
	struct client *old = shipper->client, *new = shipper->next_client;

	if (!old || !new || strcmp(client_address(old), client_address(new)))
		shipper->backlog.asked_until_ns = 0;
	shipper->backlog.backoff_ns = shipper->backlog.backoff_until_ns = 0;
	shipper->client = new;
	shipper->packing = shipper->next_packing;
	shipper->next_client = NULL;
	shipper->has_next = false;
	client_free(old);
}

static void *shipper_run(void *context)
{
	struct shipper *shipper = context;

	pthread_mutex_lock(&shipper->lock);
	while (!shipper->stopping) {
		uint64_t due_ns = backlog_due(&shipper->backlog);
		struct timespec due = clock_deadline(due_ns);

		if (shipper->has_next)
			adopt_client(shipper);
		else if (!shipper->client || !shipper->backlog.windows.count)
			pthread_cond_wait(&shipper->changed, &shipper->lock);
		else if (clock_now() < due_ns)
			pthread_cond_clockwait(&shipper->changed, &shipper->lock, CLOCK_MONOTONIC,
					       &due);
		else
			try_next(shipper);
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
	span_list queued = { 0 };
	int queue;

	if (shipper->queue >= 0)
		return 0;
	queue = queue_open(shipper->store, shipper->protocol->name, &queued, error);
	if (queue < 0)
		return queue;
	vec_for_each(&queued, span)
		backlog_add(&shipper->backlog, *span);
	vec_release(&queued);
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
	struct timespec deadline = clock_deadline(clock_now() + LAST_REQUEST_NS);

	if (shipper->queue >= 0) {
		pthread_mutex_lock(&shipper->lock);
		__atomic_store_n(&shipper->stopping, true, __ATOMIC_RELAXED);
		unlock_and_wake(shipper);
		if (pthread_clockjoin_np(shipper->thread, NULL, CLOCK_MONOTONIC, &deadline)) {
			eventfd_write(shipper->cancel_fd, 1);
			pthread_join(shipper->thread, NULL);
		}
		close(shipper->cancel_fd);
		close(shipper->queue);
	}
	if (shipper->stats.enabled && shipper->backlog.windows.count)
		log_info("%zu window%s for %s will be sent when the agent next runs",
			 shipper->backlog.windows.count,
			 shipper->backlog.windows.count == 1 ? "" : "s", shipper->protocol->name);
	client_free(shipper->client);
	client_free(shipper->next_client);
	vec_release(&shipper->backlog.windows);
	free(shipper->last_error);
	free(shipper);
}

void shipper_use(struct shipper *shipper, struct client *client, struct packing packing)
{
	pthread_mutex_lock(&shipper->lock);
	client_free(shipper->next_client);
	shipper->next_client = client;
	shipper->next_packing = packing;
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
	backlog_add(&shipper->backlog, span);
	unlock_and_wake(shipper);
}

void shipper_hurry(struct shipper *shipper)
{
	pthread_mutex_lock(&shipper->lock);
	shipper->backlog.backoff_until_ns = 0;
	unlock_and_wake(shipper);
}

struct shipper_stats shipper_stats(struct shipper *shipper)
{
	struct shipper_stats stats;

	pthread_mutex_lock(&shipper->lock);
	stats = shipper->stats;
	if (stats.enabled && (stats.queued = shipper->backlog.windows.count))
		stats.oldest_ns = shipper->backlog.windows.items[0].span.start_ns;
	stats.stuck = clock_now() < backlog_due(&shipper->backlog);
	pthread_mutex_unlock(&shipper->lock);
	return stats;
}

const char *shipper_name(const struct shipper *shipper)
{
	return shipper->protocol->name;
}
