#include "agent/page.h"

#include <malloc.h>

#include "agent/page_query.h"
#include "base/thread.h"

#define PAGES_MAX 4 /* of long ranges, and as many of brief ones */

struct page {
	struct pages *pages;
	struct exchange *exchange; /* NULL once the client has gone */
	struct job *job;
	bool brief;

	/* All that the job touches. */
	struct page_query *query;
	atomic_bool abandoned;
	struct reply reply;
};

struct pages {
	VEC(struct page *) in_progress;
};

static void page_free(struct page *page)
{
	page_query_free(page->query);
	free(page);
}

static void render(void *context)
{
	struct page *page = context;
	struct reply *reply = &page->reply;
	FILE *out = open_memstream(&reply->body, &reply->size);

	reply->type = "text/html; charset=utf-8";
	reply->status = page_query_answer(page->query, &page->abandoned, out);
	fclose(out);
	malloc_trim(0);
}

static void deliver(void *context)
{
	struct page *page = context;
	struct pages *pages = page->pages;

	if (page->exchange)
		exchange_reply(page->exchange, &page->reply);
	else
		free(page->reply.body);
	vec_for_each(&pages->in_progress, each)
		if (*each == page)
			*each = pages->in_progress.items[--pages->in_progress.count];
	page_free(page);
}

static void on_abandoned(void *context)
{
	struct page *page = context;

	page->exchange = NULL;
	page->abandoned = true;
}

static struct page *page_new(struct agent *agent, struct exchange *exchange)
{
	struct page *page = xmalloc(sizeof(*page));

	*page = (struct page){
		.pages = agent->pages,
		.exchange = exchange,
		.query = page_query_new(exchange, config_text(agent->config, SETTING_DIR)),
	};
	page->brief = page_query_is_brief(page->query);
	return page;
}

/* Long ranges have room of their own, so that they cannot keep a brief one out. */
static bool has_room(const struct pages *pages, bool brief)
{
	size_t count = 0;

	vec_for_each(&pages->in_progress, page)
		count += (*page)->brief == brief;
	return count < PAGES_MAX;
}

void page_serve(struct agent *agent, struct exchange *exchange)
{
	struct page *page = page_new(agent, exchange);

	if (!has_room(agent->pages, page->brief)) {
		exchange_say(exchange, 503, "%d pages are already being made.", PAGES_MAX);
	} else if (!(page->job = job_start(agent->loop, render, deliver, page))) {
		exchange_say(exchange, 503, "The agent cannot start a thread.");
	} else {
		exchange_defer(exchange, on_abandoned, page);
		vec_push(&agent->pages->in_progress, page);
		return;
	}
	page_free(page);
}

struct pages *pages_new(void)
{
	return xcalloc(1, sizeof(struct pages));
}

void pages_free(struct pages *pages)
{
	vec_for_each(&pages->in_progress, page)
		job_abandon((*page)->job);
	vec_release(&pages->in_progress);
	free(pages);
}
