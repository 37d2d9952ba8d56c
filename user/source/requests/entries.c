#include "source/requests/entries.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/requests/near.h"

/* A process is looked at again after this part of its age, so most often while it starts up. */
#define SURVEY_AGE_PARTS 16
#define SURVEY_PAUSE_MIN_NS (2 * NS_PER_MS)
#define TIMING_PAUSE_MAX_NS NS_PER_S
#define NAMING_PAUSE_MAX_NS (30 * NS_PER_S)

/* All surveys together take one part in so many of a CPU, in turns of this length. */
#define SURVEY_CPU_PARTS 8
#define SURVEY_TURN_NS (20 * NS_PER_MS)

/* A child with its parent's plan, as one that runs a single job, is left alone for this long. */
#define HEIR_PAUSE_NS (250 * NS_PER_MS)

#define ROUTES_PAUSE_MIN_NS (20 * NS_PER_MS)
#define ROUTES_PAUSE_MAX_NS (60 * NS_PER_S)

enum warning {
	WARNING_RUNTIME = 1 << 0,
	WARNING_WATCHPOINT = 1 << 1,
	WARNING_SURPLUS = 1 << 2,
	WARNING_GENERATOR = 1 << 3,
	WARNING_FULL = 1 << 4,
	WARNING_SYSCALLS = 1 << 5,
};

/* Watchpoints last in forked children only for as long as their parent's descriptors are open. */
struct shared_plan {
	struct request_survey survey;
	struct request_watch watch;
	size_t users;
	bool let_go;
};

struct entries {
	struct source_host *host;
	struct request_program *program;
	struct entries_hooks hooks;
	struct table servers, plans; /* by pid, and by id */
	struct event *timer;
	uint64_t found, rested_ns;
	uint32_t last_id;
	unsigned int warned;

	name_list functions; /* borrowed from the options */
	bool *matched;
	name_list known_functions; /* for suggestions, while one has not matched */
};

static bool first_warning(struct entries *entries, enum warning warning)
{
	bool first = !(entries->warned & warning);

	entries->warned |= warning;
	return first;
}

static const struct request_ops *ops_of(const struct server *server)
{
	return server->instance->interpreter->ops->requests;
}

static void leave_plan(struct entries *entries, struct server *server)
{
	struct shared_plan *shared = server->shared;

	server->shared = NULL;
	if (!shared || --shared->users)
		return;
	request_watch_clear(&shared->watch);
	table_remove(&entries->plans, hash_number(shared->survey.plan.id), shared);
	free(shared);
}

static void join_plan(struct entries *entries, struct server *server, uint32_t id)
{
	server->shared = table_find(&entries->plans, hash_number(id), NULL, NULL);
	if (!server->shared)
		return;
	server->shared->users++;
	server->survey = server->shared->survey;
	server->given_up = server->shared->let_go;
	server->survey_due_ns = clock_now() + HEIR_PAUSE_NS;
	entries->found++;
}

static bool put_plan(struct entries *entries, int pid, const struct request_plan *plan)
{
	struct error error;

	if (plan->timed && plan->suspends &&
	    request_program_hook_syscalls(entries->program, &error) &&
	    first_warning(entries, WARNING_SYSCALLS))
		log_info("a busy event loop will not be told from a wait: %s", error.text);
	return request_plan_put(entries->host->kernel, pid, plan);
}

/* The plan comes last, so that a child that inherits it has inherited the watchpoints too. */
static void adopt_survey(struct entries *entries, struct server *server,
			 const struct request_survey *survey)
{
	struct shared_plan shared = { .survey = *survey };
	struct request_plan *plan = &shared.survey.plan;
	int pid = server->instance->process.pid, err = 0;

	leave_plan(entries, server);
	calls_clear(&server->calls);
	plan->id = ++entries->last_id;
	plan->timed = entries->program != NULL;
	if (entries->program)
		err = request_watch_set(entries->program, pid, plan, &shared.watch);
	if (err) {
		server->given_up = true;
		if (err != -ESRCH && err != -ENOENT && first_warning(entries, WARNING_WATCHPOINT))
			log_info("cannot set a watchpoint to time the requests of process %d: %s",
				 pid, watchpoint_failure(-err));
		return;
	}
	if (!put_plan(entries, pid, plan) && first_warning(entries, WARNING_FULL))
		log_info("more than %d processes serve requests, and newer ones are left out\n"
			 "Choose a narrower target.",
			 REQUEST_PLANS_MAX);
	table_insert(&entries->plans, hash_number(plan->id), xmemdup(&shared, sizeof(shared)));
	join_plan(entries, server, plan->id);
	log_debug("process %d has an entry for requests, at %#llx", pid, plan->entries[0].code);
}

static bool all_matched(const struct entries *entries)
{
	for (size_t at = 0; at < entries->functions.count; at++)
		if (!entries->matched[at])
			return false;
	return true;
}

static void note_functions(struct entries *entries, const struct server *server,
			   const struct request_survey *survey)
{
	name_list known = { 0 };

	for (size_t at = 0; at < REQUEST_ENTRIES && survey->plan.entries[at].code; at++)
		entries->matched[survey->entries[at].function] = true;
	if (survey->surplus && first_warning(entries, WARNING_SURPLUS))
		log_info(
			"only %d functions of a process can be timed at once, and %zu more matched\n"
			"Name each with its module, as in shop.jobs:Worker.handle.",
			REQUEST_ENTRIES, survey->surplus);
	if (survey->generator && first_warning(entries, WARNING_GENERATOR))
		log_info("a generator function cannot be timed, as its calls return at once\n"
			 "Name the function that iterates over it.");
	if (!all_matched(entries))
		ops_of(server)->functions(server->instance, &known);
	if (known.count > entries->known_functions.count) {
		name_list_release(&entries->known_functions);
		entries->known_functions = known;
	} else {
		name_list_release(&known);
	}
}

static bool has_entry(const struct server *server)
{
	return server->shared && server->survey.plan.entries[0].code;
}

/* Samples get their spans even in a process whose requests pybpf does not know, such as gRPC's. */
static bool takes_spans_alone(const struct entries *entries, const struct server *server,
			      const struct request_plan *plan)
{
	return !entries->program && !has_entry(server) &&
	       (plan->paths[PATH_SPAN][0].kind || request_has_thread_record(plan));
}

/* An entry is looked for anew until a request bears it out: the first choice may have been early.
 */
static void survey_server(struct entries *entries, struct server *server)
{
	struct request_survey survey = server->survey;
	struct request_plan *plan = &server->survey.plan;

	/* A module may have been halfway through its import, and a tracer may start long after. */
	if (clock_now() >= server->recount_due_ns) {
		server->recount_due_ns = clock_now() + NAMING_PAUSE_MAX_NS;
		survey.modules = 0;
	}
	if (server->has_served && server->shared && all_matched(entries))
		ops_of(server)->complete(server->instance, &survey);
	else
		ops_of(server)->survey(server->instance, &entries->functions, &survey);
	if (entries->functions.count)
		note_functions(entries, server, &survey);
	if (!survey.plan.entries[0].code && !takes_spans_alone(entries, server, &survey.plan))
		return;
	if (!server->shared ||
	    memcmp(survey.plan.entries, plan->entries, sizeof(plan->entries)) != 0)
		return adopt_survey(entries, server, &survey);
	survey.plan.id = plan->id;
	survey.plan.timed = plan->timed;

	/* The kernel has dropped the plan of a process that has ended, and it must not come back.
	 */
	if (request_plan_get(entries->host->kernel, server->instance->process.pid, plan))
		put_plan(entries, server->instance->process.pid, &survey.plan);
	server->survey = survey;
}

static void schedule_server(const struct entries *entries, struct server *server)
{
	uint64_t now_ns = clock_now(), age_ns = now_ns - server->instance->process.known_ns;
	uint64_t most_ns =
		entries->program && !server->shared ? TIMING_PAUSE_MAX_NS : NAMING_PAUSE_MAX_NS;
	uint64_t pause_ns =
		has_entry(server) ? MAX(age_ns, HEIR_PAUSE_NS) : age_ns / SURVEY_AGE_PARTS;

	server->survey_due_ns = now_ns + MIN(MAX(pause_ns, SURVEY_PAUSE_MIN_NS), most_ns);
}

static struct server *most_due(const struct entries *entries)
{
	struct server *server, *first = NULL;

	table_for_each(&entries->servers, server)
		if (!server->given_up && (!first || server->survey_due_ns < first->survey_due_ns))
			first = server;
	return first;
}

static void set_timer(struct entries *entries, uint64_t due_ns)
{
	uint64_t now_ns = clock_now();
	struct timeval wait =
		duration_to_timeval(MAX(MAX(due_ns, entries->rested_ns), now_ns) - now_ns);

	evtimer_add(entries->timer, &wait);
}

static void on_timer(int fd, short what, void *context)
{
	uint64_t start_ns = clock_now(), cpu_ns = clock_thread_cpu();
	struct entries *entries = context;
	struct server *server;

	while ((server = most_due(entries)) && server->survey_due_ns <= start_ns &&
	       clock_now() - start_ns < SURVEY_TURN_NS) {
		survey_server(entries, server);
		schedule_server(entries, server);
	}
	entries->rested_ns = start_ns + SURVEY_CPU_PARTS * (clock_thread_cpu() - cpu_ns);
	if (server)
		set_timer(entries, server->survey_due_ns);
}

static bool can_be_served(struct entries *entries, const struct instance *instance)
{
	const struct process *process = &instance->process;
	bool free_threaded = process->traits & TRAIT_FREE_THREADED;

	if (instance->interpreter->ops->requests && !(free_threaded && entries->program))
		return true;
	if (!first_warning(entries, WARNING_RUNTIME))
		return false;
	if (free_threaded)
		log_info(
			"cannot time the requests of process %d: a free-threaded build does not count "
			"references to code\n`pybpf record --requests --mode wall` still shows where "
			"the time of each name goes.",
			process->pid);
	else
		log_info("cannot find the requests of process %d, which runs %s\n"
			 "`pybpf latency` still shows its long waits.",
			 process->pid, process->runtime);
	return false;
}

void entries_add(struct entries *entries, struct instance *instance)
{
	struct request_plan inherited;
	struct server *server;

	if (instance->process.problem || !can_be_served(entries, instance))
		return;
	server = xcalloc(1, sizeof(*server));
	server->instance = instance;
	server->survey_due_ns = clock_now() + SURVEY_PAUSE_MIN_NS;
	table_insert(&entries->servers, hash_number(instance->process.pid), server);
	entries->hooks.added(entries->hooks.context, server);
	if (request_plan_get(entries->host->kernel, instance->process.pid, &inherited))
		join_plan(entries, server, inherited.id);
	set_timer(entries, 0);
}

static void server_free(struct entries *entries, struct server *server)
{
	entries->hooks.removed(entries->hooks.context, server);
	leave_plan(entries, server);
	calls_clear(&server->calls);
	name_list_release(&server->routes);
	free(server);
}

void entries_remove(struct entries *entries, const struct instance *instance)
{
	uint64_t hash = hash_number(instance->process.pid);
	struct server *server = table_find(&entries->servers, hash, NULL, NULL);

	if (!server)
		return;
	table_remove(&entries->servers, hash, server);
	server_free(entries, server);
}

struct entries *entries_new(struct source_host *host, struct request_program *program,
			    const struct entries_hooks *hooks)
{
	const struct request_options *options = &host->options->requests;
	struct entries *entries = xmalloc(sizeof(*entries));

	*entries = (struct entries){
		.host = host,
		.program = program,
		.hooks = *hooks,
		.timer = evtimer_new(host->loop, on_timer, entries),
		.functions = { .items = options->functions, .count = options->function_count },
		.matched = xcalloc(options->function_count + 1, sizeof(bool)),
	};
	return entries;
}

void entries_free(struct entries *entries)
{
	struct server *server;

	table_for_each(&entries->servers, server) {
		request_plan_drop(entries->host->kernel, server->instance->process.pid);
		server_free(entries, server);
	}
	table_release(&entries->servers, NULL);
	table_release(&entries->plans, NULL);
	name_list_release(&entries->known_functions);
	event_free(entries->timer);
	free(entries->matched);
	free(entries);
}

static void explain_missing(const struct entries *entries, size_t function, struct error *error)
{
	const char *name = entries->functions.items[function];
	char *near = names_near(&entries->known_functions, name);

	if (near)
		error_format(error, "no function is named %s\nThese are near: %s", name, near);
	else
		error_format(error,
			     "no function is named %s\nName one that has been imported, as in "
			     "Worker.handle or shop.jobs:Worker.handle.",
			     name);
	free(near);
}

int entries_start(struct entries *entries, struct error *error)
{
	struct instance *instance;
	struct server *server;

	table_for_each(tracker_instances(entries->host->tracker), instance)
		entries_add(entries, instance);
	table_for_each(&entries->servers, server) {
		survey_server(entries, server);
		schedule_server(entries, server);
	}
	if (!entries->program || !entries->host->options->targets.pids.count || entries->found)
		return 0;
	if (entries->warned)
		return error_set(error, -ENOTSUP, "no request of the target can be timed");
	if (!entries->functions.count)
		return 0;
	explain_missing(entries, 0, error);
	return -ENOENT;
}

void entries_report_missing(const struct entries *entries)
{
	struct error error;

	for (size_t at = 0; at < entries->functions.count; at++) {
		if (entries->matched[at] || entries->warned)
			continue;
		explain_missing(entries, at, &error);
		log_info("%s", error.text);
	}
}

const struct table *entries_servers(const struct entries *entries)
{
	return &entries->servers;
}

uint64_t entries_found(const struct entries *entries)
{
	return entries->found;
}

bool entries_refused(const struct entries *entries)
{
	return entries->warned & (WARNING_RUNTIME | WARNING_WATCHPOINT);
}

struct server *entries_server(struct entries *entries, const struct instance *instance,
			      uint32_t plan)
{
	struct server *server =
		table_find(&entries->servers, hash_number(instance->process.pid), NULL, NULL);

	/* A child may have ended, and lost its plan, before we heard that it had started. */
	if (server && !server->shared)
		join_plan(entries, server, plan);
	return server && server->shared && !server->shared->let_go && server->survey.plan.id == plan
		       ? server
		       : NULL;
}

bool entries_count_hit(struct entries *entries, struct server *server, uint64_t time_ns)
{
	struct server *each;

	if (hits_count(&server->hits, time_ns, request_program_hit_ns(entries->program)))
		return true;
	request_watch_clear(&server->shared->watch);
	server->shared->let_go = true;
	table_for_each(&entries->servers, each) {
		if (each->shared != server->shared)
			continue;
		each->given_up = true;
		calls_clear(&each->calls);
		request_plan_drop(entries->host->kernel, each->instance->process.pid);
	}
	log_info(
		"stopped timing process %d: its calls come so often that timing them would take "
		"over %d%% of its time\nName a function that is called less often with --function, "
		"or use `pybpf record`.",
		server->instance->process.pid, HITS_PERCENT_MAX);
	return false;
}

/* Routes may be added late, as Django's are by its first request. Most misses are just misses. */
const char *server_route(struct server *server, uint64_t application, const char *path)
{
	const char *route = routes_match(&server->routes, path);
	name_list routes = { 0 };

	if (route || clock_now() < server->routes_due_ns)
		return route;
	ops_of(server)->routes(server->instance, application ?: server->survey.application,
			       &routes);
	if (routes.count) {
		name_list_release(&server->routes);
		server->routes = routes;
	}
	server->routes_pause_ns =
		MIN(MAX(2 * server->routes_pause_ns, ROUTES_PAUSE_MIN_NS), ROUTES_PAUSE_MAX_NS);
	server->routes_due_ns = clock_now() + server->routes_pause_ns;
	return routes_match(&server->routes, path);
}
