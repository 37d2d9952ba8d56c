#include "agent/page.h"

#include <malloc.h>
#include <string.h>

#include "agent/store_read.h"
#include "agent/thread.h"
#include "base/text.h"
#include "format/format.h"

#define PAGES_MAX 4 /* of long ranges, and as many of brief ones */
#define PAGE_DEFAULT_SINCE "15m"
#define PAGE_STACKS_MAX 200000

/* A longer range is shown with no timeline, and so is a much smaller page. */
#define TIMELINE_MAX_NS (3600 * NS_PER_S)

struct page {
	struct pages *pages;
	struct exchange *exchange; /* NULL once the client has gone */
	struct job *job;

	/* All that the job touches. */
	char *directory, *since, *until, *service;
	struct filter filter;
	bool brief; /* see TIMELINE_MAX_NS */
	atomic_bool abandoned;
	struct reply reply;
};

struct pages {
	VEC(struct page *) in_progress;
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
	struct profile_sum merge = { &page->filter,
				     { page->brief, PAGE_STACKS_MAX },
				     .drop_labels = false };
	struct reply *reply = &page->reply;
	struct error error;
	FILE *out;

	*reply = (struct reply){ 200, .type = "text/html; charset=utf-8" };
	out = open_memstream(&reply->body, &reply->size);
	if (store_read_unless(&page->abandoned, page->directory, &merge, &error) ||
	    write_page(page, &merge, out, &error)) {
		reply->status = 500;
		reply->type = NULL;
		fprintf(out, "%s\nFor another range, add ?since=TIME&until=TIME.\n", error.text);
	}
	fclose(out);
	sum_release(&merge);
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

static char *parameter(const struct exchange *exchange, const char *name, const char *fallback)
{
	const char *value = exchange_parameter(exchange, name);

	return text_printable(value ? value : fallback);
}

static struct page *page_new(struct agent *agent, struct exchange *exchange)
{
	struct page *page = xmalloc(sizeof(*page));

	*page = (struct page){
		.pages = agent->pages,
		.exchange = exchange,
		.directory = xstrdup(config_text(agent->config, SETTING_DIR)),
		.until = parameter(exchange, "until", ""),
		.service = parameter(exchange, "service", ""),
	};
	page->since = parameter(exchange, "since", *page->until ? "" : PAGE_DEFAULT_SINCE);
	if (*page->service)
		filter_add_label(&page->filter, LABEL_SERVICE, page->service);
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

static bool is_brief(const struct time_range *range)
{
	return (range->until_ns ?: clock_wall()) - range->since_ns <= TIMELINE_MAX_NS + NS_PER_S;
}

void page_serve(struct agent *agent, struct exchange *exchange)
{
	struct page *page = page_new(agent, exchange);
	struct error error;
	int wrong = time_range_parse(page->since, page->until, clock_wall(), &page->filter.range,
				     &error);

	page->brief = is_brief(&page->filter.range);
	if (wrong) {
		exchange_say(exchange, 400, "%s", error.text);
	} else if (!has_room(agent->pages, page->brief)) {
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
