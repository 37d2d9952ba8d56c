/* Finds where the requests of each process enter, and keeps the kernel's plans and watchpoints. */
#pragma once

#include "kernel/requests.h"
#include "source/requests/calls.h"
#include "source/requests/hits.h"
#include "source/source.h"

/* A process, whether or not it is known to serve requests. */
struct server {
	struct instance *instance;
	struct shared_plan *shared; /* NULL while it has no entry */
	struct request_survey survey;
	uint64_t survey_due_ns, recount_due_ns;
	bool has_served, given_up;

	name_list routes;
	uint64_t routes_due_ns, routes_pause_ns;

	struct hits hits;
	struct calls calls;
	struct looker *looker; /* see suspended.h */
};

struct entries_hooks {
	void *context;
	void (*added)(void *context, struct server *server);
	void (*removed)(void *context, struct server *server);
};

/* `program` is NULL where requests are only named, and not timed. */
struct entries *entries_new(struct source_host *host, struct request_program *program,
			    const struct entries_hooks *hooks);
void entries_free(struct entries *entries);

/* Looks at the processes that are there now. It fails if none of them has a function asked for. */
int entries_start(struct entries *entries, struct error *error);

void entries_add(struct entries *entries, struct instance *instance);
void entries_remove(struct entries *entries, const struct instance *instance);
const struct table *entries_servers(const struct entries *entries);

/* The process of a record that was made under this plan, or NULL if that is no longer its own. */
struct server *entries_server(struct entries *entries, const struct instance *instance,
			      uint32_t plan);

/* Counts a hit of a watchpoint. False if they cost the process too much, and have been cleared. */
bool entries_count_hit(struct entries *entries, struct server *server, uint64_t time_ns);

/* The template that the path fits, or NULL. `application` is what the request was made of, or 0. */
const char *server_route(struct server *server, uint64_t application, const char *path);

/* How many processes have had an entry. */
uint64_t entries_found(const struct entries *entries);

/* Whether a process could not be timed, for its runtime or for want of a watchpoint. */
bool entries_refused(const struct entries *entries);

/* Says of each function that was never found which names are near it. */
void entries_report_missing(const struct entries *entries);
