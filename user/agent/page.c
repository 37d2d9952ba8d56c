#include "agent/page.h"

#include <malloc.h>
#include <string.h>

#include "agent/store_read.h"
#include "agent/thread.h"
#include "base/text.h"
#include "format/format.h"

#define PAGES_WAITING_MAX 4
#define PAGE_DEFAULT_SINCE "15m"
#define PAGE_STACKS_MAX 200000

/* A longer range is shown with no timeline, and so is a much smaller page. */
#define TIMELINE_MAX_NS (3600 * NS_PER_S)

struct page {
	struct pages *pages;
	struct exchange *exchange; /* NULL once the client has gone */

	/* All that the job touches. */
	char *directory, *since, *until, *service;
	struct filter filter;
	struct reply reply;
};

struct pages {
	struct event_base *loop;
	VEC(struct page *) waiting; /* the job is on the first */
	struct job *job;
};

static void page_free(struct page *page)
{
	filter_release(&page->filter);
	free(page->directory);
	free(page->since);
	free(page->until);
	free(page->service);
	free(page);
}

static int text_compare(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A range with nothing in it still gets its page, which has the form for choosing another. */
static int write_page(const struct page *page, struct profile_sum *merge, FILE *out,
		      struct error *error)
{
	struct format_query query = { page->since, page->until, page->service,
				      (const char *const *)merge->services.items,
				      merge->services.count };

	vec_sort(&merge->services, text_compare);
	if (!merge->profile)
		merge->profile = profile_new(NULL);
	return format_write(&format_html, merge->profile,
			    &(struct format_options){ .query = &query }, out, error);
}

static void render(void *context)
{
	struct page *page = context;
	const struct time_range *range = &page->filter.range;
	bool brief =
		(range->until_ns ?: clock_wall()) - range->since_ns <= TIMELINE_MAX_NS + NS_PER_S;
	struct profile_sum merge = { &page->filter,
				     { brief, PAGE_STACKS_MAX },
				     .drop_labels = false };
	struct reply *reply = &page->reply;
	struct error error;
	FILE *out;

	*reply = (struct reply){ 200, .type = "text/html; charset=utf-8" };
	out = open_memstream(&reply->body, &reply->size);
	if (store_read(page->directory, &merge, &error) || write_page(page, &merge, out, &error)) {
		reply->status = 500;
		reply->type = NULL;
		fprintf(out, "%s\nFor another range, add ?since=TIME&until=TIME.\n", error.text);
	}
	fclose(out);
	sum_release(&merge);
	malloc_trim(0);
}

static void deliver(void *context);

static struct page *take_first(struct pages *pages)
{
	struct page **waiting = pages->waiting.items, *first = waiting[0];

	memmove(waiting, waiting + 1, --pages->waiting.count * sizeof(*waiting));
	return first;
}

static void start_next(struct pages *pages)
{
	while (!pages->job && pages->waiting.count) {
		struct page *page = pages->waiting.items[0];

		if (page->exchange && (pages->job = job_start(pages->loop, render, deliver, page)))
			return;
		if (page->exchange)
			exchange_say(page->exchange, 503, "The agent cannot start a thread.");
		page_free(take_first(pages));
	}
}

static void deliver(void *context)
{
	struct page *page = context;
	struct pages *pages = page->pages;

	if (page->exchange)
		exchange_reply(page->exchange, &page->reply);
	else
		free(page->reply.body);
	page_free(take_first(pages));
	pages->job = NULL;
	start_next(pages);
}

static void on_abandoned(void *context)
{
	struct page *page = context;

	page->exchange = NULL;
}

static char *parameter(const struct exchange *exchange, const char *name, const char *fallback)
{
	const char *value = exchange_parameter(exchange, name);

	return text_printable(value ? value : fallback);
}

void page_serve(struct agent *agent, struct exchange *exchange)
{
	struct pages *pages = agent->pages;
	struct error error;
	struct page *page;

	if (pages->waiting.count >= PAGES_WAITING_MAX) {
		exchange_say(exchange, 503, "%d pages are already being made.", PAGES_WAITING_MAX);
		return;
	}
	page = xmalloc(sizeof(*page));
	*page = (struct page){
		.pages = pages,
		.exchange = exchange,
		.directory = xstrdup(config_text(agent->config, SETTING_DIR)),
		.until = parameter(exchange, "until", ""),
		.service = parameter(exchange, "service", ""),
	};
	page->since = parameter(exchange, "since", *page->until ? "" : PAGE_DEFAULT_SINCE);
	if (time_range_parse(page->since, page->until, clock_wall(), &page->filter.range, &error)) {
		exchange_say(exchange, 400, "%s", error.text);
		page_free(page);
		return;
	}
	if (*page->service)
		filter_add_label(&page->filter, LABEL_SERVICE, page->service);
	exchange_defer(exchange, on_abandoned, page);
	pages->loop = agent->loop;
	vec_push(&pages->waiting, page);
	start_next(pages);
}

struct pages *pages_new(void)
{
	return xcalloc(1, sizeof(struct pages));
}

void pages_free(struct pages *pages)
{
	if (pages->job)
		job_abandon(pages->job);
	for (size_t i = !!pages->job; i < pages->waiting.count; i++)
		page_free(pages->waiting.items[i]);
	vec_release(&pages->waiting);
	free(pages);
}
