#include "agent/scrape.h"

#include <event2/event.h>
#include <string.h>

#include "agent/selection.h"
#include "base/thread.h"

#define SCRAPES_MAX 8
#define SCRAPE_DEFAULT_NS (30 * NS_PER_S)
#define SCRAPE_MAX_S 600

/* A slot is free while its agent is NULL. */
struct scrape {
	struct agent *agent;
	struct exchange *exchange; /* NULL once the client has gone */
	struct window window;
	struct event *timer;
	struct job *job;

	/* All that the job touches. */
	struct profile *profile;
	struct labels labels;
	char *service;
	enum mode mode;
	struct reply reply;
};

struct scrapes {
	struct scrape slots[SCRAPES_MAX];
};

static void vacate(struct scrape *scrape)
{
	event_free(scrape->timer);
	profile_free(scrape->profile);
	labels_release(&scrape->labels);
	free(scrape->service);
	*scrape = (struct scrape){ 0 };
}

static void encode(void *context)
{
	struct scrape *scrape = context;
	struct selection selection = { scrape->service, .stamp = &scrape->labels };

	scrape->reply = (struct reply){
		200, "application/octet-stream",
		.headers = "Content-Disposition: attachment; filename=\"profile.pb.gz\"\r\n"
	};
	scrape->reply.body =
		profile_selection_pprof(scrape->profile, &selection, &scrape->reply.size);
}

static void deliver(void *context)
{
	struct scrape *scrape = context;

	if (scrape->exchange)
		exchange_reply(scrape->exchange, &scrape->reply);
	else
		free(scrape->reply.body);
	vacate(scrape);
}

static void scrape_end(struct scrape *scrape, uint64_t now_ns)
{
	struct agent *agent = scrape->agent;

	evtimer_del(scrape->timer);
	recorder_end(&agent->recorder, &scrape->window, now_ns);
	scrape->profile = scrape->window.profiles[scrape->mode];
	if (scrape->exchange && (scrape->job = job_start(agent->loop, encode, deliver, scrape)))
		return;
	if (scrape->exchange)
		exchange_say(scrape->exchange, 503, "The agent cannot start a thread.");
	vacate(scrape);
}

static void on_due(int fd, short what, void *context)
{
	struct scrape *scrape = context;

	scrape_end(scrape, recorder_catch_up(&scrape->agent->recorder));
}

static void on_abandoned(void *context)
{
	struct scrape *scrape = context;

	scrape->exchange = NULL;
	if (scrape->window.open)
		scrape_end(scrape, clock_now());
}

static void scrape_begin(struct scrape *scrape, uint64_t length_ns)
{
	const char *service = exchange_parameter(scrape->exchange, "service");
	struct timeval length = duration_to_timeval(length_ns);
	struct agent *agent = scrape->agent;

	scrape->service = service ? xstrdup(service) : NULL;
	scrape->timer = evtimer_new(agent->loop, on_due, scrape);
	labels_set_all(&scrape->labels, &agent->config->labels);
	recorder_begin(&agent->recorder, &scrape->window, 1 << scrape->mode,
		       recorder_catch_up(&agent->recorder), false);
	event_base_update_cache_time(agent->loop);
	evtimer_add(scrape->timer, &length);
	exchange_defer(scrape->exchange, on_abandoned, scrape);
}

void scrape_serve(struct agent *agent, struct exchange *exchange)
{
	const char *seconds = exchange_parameter(exchange, "seconds");
	const char *mode_text = exchange_parameter(exchange, "mode");
	struct scrape *scrape = agent->scrapes->slots, *end = scrape + SCRAPES_MAX;
	uint64_t length = SCRAPE_DEFAULT_NS;
	enum mode mode = MODE_CPU;

	while (scrape < end && scrape->agent)
		scrape++;
	if (seconds &&
	    (!duration_parse(seconds, &length) || !length || length > SCRAPE_MAX_S * NS_PER_S)) {
		exchange_say(exchange, 400, "seconds must be above 0, and at most %d.",
			     SCRAPE_MAX_S);
	} else if (mode_text && (!mode_parse(mode_text, &mode) || mode > MODE_OFFCPU)) {
		exchange_say(exchange, 400, "mode must be cpu, offcpu or wall.");
	} else if (mode != MODE_CPU && agent->recorder.options.mode == MODE_CPU) {
		exchange_say(exchange, 400, "This agent was started without --off-cpu.");
	} else if (agent->ending) {
		exchange_say(exchange, 503, "The agent is stopping.");
	} else if (scrape == end) {
		exchange_say(exchange, 503, "%d profiles are already being taken.", SCRAPES_MAX);
	} else {
		*scrape = (struct scrape){ agent, exchange, .mode = mode };
		scrape_begin(scrape, length);
	}
}

void scrapes_end(struct scrapes *scrapes, uint64_t now_ns)
{
	for (struct scrape *scrape = scrapes->slots; scrape < scrapes->slots + SCRAPES_MAX;
	     scrape++)
		if (scrape->window.open)
			scrape_end(scrape, now_ns);
}

struct scrapes *scrapes_new(void)
{
	return xcalloc(1, sizeof(struct scrapes));
}

void scrapes_free(struct scrapes *scrapes)
{
	bool in_use = false;

	for (struct scrape *scrape = scrapes->slots; scrape < scrapes->slots + SCRAPES_MAX;
	     scrape++)
		if (scrape->job) {
			job_abandon(scrape->job);
			in_use = true;
		}
	if (!in_use)
		free(scrapes);
}
