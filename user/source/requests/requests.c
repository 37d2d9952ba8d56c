/*
 * Requests and jobs. Each sample can be given the name of the one that it is under. With
 * watchpoints, each is also timed, and the samples of the other sources say where its time went.
 */
#include <string.h>

#include "aggregate/parts.h"
#include "source/requests/mark.h"
#include "source/requests/suspended.h"
#include "source/waits/peer.h"

struct requests {
	struct source_host *host;
	struct request_program *program; /* NULL unless they are timed */
	struct entries *entries;
	struct suspended *suspended;
	struct request_names names;
	uint64_t lost_in_kernel, left_out;
	bool ending, closing;

	/* Of the record at hand. */
	struct raw_request mark;
	struct server *server;
	struct call *owner;
	frame_list frames;
};

/* What a process's calls hand back when one ends. */
struct outlet_of_calls {
	struct requests *requests;
	struct server *server;
};

static void requests_configure(const struct session_options *options, struct source_needs *needs)
{
	needs->walk_options |= WALK_REQUESTS | WALK_TASKS;
	needs->prompt_processes |= session_reports(options, EVENT_REQUEST);
	needs->waits.samples_all |= session_reports(options, EVENT_REQUEST);
}

/* A slow request goes on a timeline, for which it needs its labels and a stack. */
static void emit_slow(struct requests *requests, const struct call *call,
		      struct thread_event *event)
{
	part_list parts =
		parts_of_request(&call->parts, event->duration_ns, requests->host->period_ns);
	struct labels labels = { 0 };

	labels_set_all(&labels, event->labels);
	labels_set_number(&labels, LABEL_TID, call->tid);
	labels_set_text(&labels, LABEL_REQUEST, call->name->text);
	event->labels = &labels;
	event->stack = parts.items[0].stack;
	requests->host->emit_event(requests->host, event);
	labels_release(&labels);
	vec_release(&parts);
}

static void on_call_ended(void *context, struct call *call, uint64_t end_ns, bool unfinished)
{
	const struct outlet_of_calls *outlet = context;
	struct source_host *host = outlet->requests->host;
	struct process *process = &outlet->server->instance->process;
	struct request request = { call->name->text, call->span, &call->parts };
	struct thread_event event = {
		.kind = EVENT_REQUEST,
		.time_ns = call->start_ns,
		.duration_ns = end_ns - call->start_ns,
		.labels = &process->labels,
		.process = process,
		.tid = call->tid,
		.unfinished = unfinished,
		.request = &request,
	};

	suspended_settle(outlet->server, call, !unfinished);

	/* A task that awaits an executor's future does not show that a thread is working for it. */
	if (call->threads_ns > call->look.handed_over_ns)
		parts_shorten(&call->parts, wait_reason_name(WAIT_AWAIT),
			      call->threads_ns - call->look.handed_over_ns);
	if (event.duration_ns < host->options->threshold_ns)
		host->emit_event(host, &event);
	else
		emit_slow(outlet->requests, call, &event);
}

static void end_all(struct server *server, uint64_t end_ns)
{
	while (server->calls.open.count) {
		struct call *call = server->calls.open.items[0];

		calls_end(&server->calls, call, call->finished ? call->alive_ns : end_ns,
			  !call->finished);
	}
}

static void on_server_added(void *requests, struct server *server)
{
	server->calls.ended = on_call_ended;
	server->calls.context = xmemdup(&(struct outlet_of_calls){ requests, server },
					sizeof(struct outlet_of_calls));
}

/* Nothing says just when a process ended, so its requests last until they were last seen. */
static void on_server_removed(void *context, struct server *server)
{
	const struct requests *requests = context;

	while (!requests->closing && server->calls.open.count)
		calls_end(&server->calls, server->calls.open.items[0],
			  server->calls.open.items[0]->alive_ns, true);
	suspended_forget(server);
	free(server->calls.context);
}

static void requests_close(void *source)
{
	struct requests *requests = source;

	requests->closing = true;
	suspended_free(requests->suspended);
	entries_free(requests->entries);
	request_program_close(requests->program);
	request_names_release(&requests->names);
	vec_release(&requests->frames);
	free(requests);
}

static void *requests_open(struct source_host *host, struct error *error)
{
	bool timed = session_reports(host->options, EVENT_REQUEST);
	struct request_program *program = timed ? request_program_open(host->kernel, error) : NULL;
	struct requests *requests;

	if (timed && !program)
		return NULL;
	requests =
		xmemdup(&(struct requests){ .host = host, .program = program }, sizeof(*requests));
	requests->entries = entries_new(
		host, program,
		&(struct entries_hooks){ requests, on_server_added, on_server_removed });
	if (timed)
		requests->suspended =
			suspended_new(host, program, requests->entries, &requests->names);
	if (!entries_start(requests->entries, error))
		return requests;
	requests_close(requests);
	return NULL;
}

static const struct request_name *name_http(struct requests *requests, const char *path)
{
	const char *method = (const char *)requests->mark.method;
	const char *route = server_route(requests->server, requests->mark.application, path);

	if (route)
		return request_name_of_route(&requests->names, method, route);
	return request_name_of_path(&requests->names, method,
				    requests->host->options->requests.hide_paths ? NULL : path);
}

/* NULL for a call that is no request: ASGI's lifespan and its websockets have no method. */
static const struct request_name *name_of(struct requests *requests, unsigned int entry)
{
	const struct entry_facts *facts = &requests->server->survey.entries[entry];
	const struct request_name *name = NULL;
	char *target;

	if (facts->kind == ENTRY_FUNCTION)
		return request_name_plain(
			&requests->names,
			requests->host->options->requests.functions[facts->function]);
	target = mark_target(&requests->mark, facts->kind == ENTRY_HTTP);
	if (facts->kind == ENTRY_JOB)
		name = request_name_plain(&requests->names, target ?: "(unknown)");
	else if (*requests->mark.method)
		name = name_http(requests, target ?: "");
	free(target);
	return name;
}

static void put_name(struct requests *requests, const struct request_name *name,
		     struct sample *sample)
{
	size_t depth = sample->stack.depth;

	vec_reserve(&requests->frames, depth + 1);
	memcpy(requests->frames.items, sample->stack.frames, depth * sizeof(struct frame *));
	requests->frames.items[depth] = name->marker;
	sample->stack = (struct stack){ requests->frames.items, depth + 1 };
	sample->labels = request_name_labels(&requests->names, name, sample->labels);
}

/* When the stack was first as it is: a wait tells of itself as it ends. */
static uint64_t record_since(const struct source_record *record)
{
	return record->sample.time_ns - MAX(record->details[DETAIL_BLOCKED_NS], 0) -
	       MAX(record->details[DETAIL_QUEUED_NS], 0);
}

static void find_owner(struct requests *requests, struct source_record *record)
{
	struct calls *calls = &requests->server->calls;
	struct sample *sample = &record->sample;
	struct call *owner;

	calls_end_absent(calls, &requests->mark, sample->tid, record_since(record));
	owner = requests->owner = calls_owner(calls, &requests->mark, sample->tid);
	if (!owner)
		return;
	sample->request = owner->id;
	owner->alive_ns = MAX(owner->alive_ns, sample->time_ns);
	if (!span_is_set(&owner->span))
		owner->span = sample->span;
}

static void requests_inspect(void *source, struct source_record *record)
{
	enum trigger trigger = record->raw->trigger;
	struct requests *requests = source;
	const struct request_name *name = NULL;

	requests->owner = NULL;
	requests->server =
		mark_read(record->raw, &requests->mark)
			? entries_server(requests->entries, record->instance, requests->mark.plan)
			: NULL;
	if (!requests->server || trigger == TRIGGER_REQUEST_END || trigger == TRIGGER_REQUEST_REPLY)
		return;
	record->sample.span = mark_span(&requests->mark);
	requests->server->has_served |= requests->mark.frames[0] || requests->mark.frames[1];
	if (requests->program)
		find_owner(requests, record);
	else if (requests->mark.frames[0])
		name = name_of(requests, 0);
	name = requests->owner ? requests->owner->name : name;
	if (name && (requests->host->options->requests.names || trigger == TRIGGER_DEATH) &&
	    record->sample.stack.depth && trigger != TRIGGER_REQUEST_SEND)
		put_name(requests, name, &record->sample);
}

static void take_start(struct requests *requests, const struct sample *sample)
{
	struct server *server = requests->server;
	unsigned int entry = requests->mark.entry;
	const struct request_name *name = entry < REQUEST_ENTRIES ? name_of(requests, entry) : NULL;

	if (name && !calls_start(&server->calls, &requests->mark, sample,
				 &server->survey.entries[entry], name))
		requests->left_out++;
}

static void take_send(struct requests *requests, const struct source_record *record)
{
	struct sample sample = record->sample;
	char *peer = peer_of_sample(record->raw);

	sample.peer = peer;
	calls_send(&requests->server->calls, requests->owner, &requests->mark, &sample);
	free(peer);
}

static void requests_take(void *source, const struct source_record *record)
{
	enum trigger trigger = record->raw->trigger;
	const struct sample *sample = &record->sample;
	struct requests *requests = source;
	struct server *server = requests->server;

	if (!server || sample->time_ns > requests->host->end_ns)
		return;
	if (trigger == TRIGGER_REQUEST_SEND)
		take_send(requests, record);
	else if (trigger == TRIGGER_REQUEST_REPLY)
		calls_reply(&server->calls, requests->mark.socket);
	else if (!entries_count_hit(requests->entries, server, sample->time_ns))
		return;
	else if (trigger == TRIGGER_REQUEST_START)
		take_start(requests, sample);
	else
		calls_hint_end(&server->calls, &requests->mark, sample->tid, sample->time_ns);
}

/* A thread that is still blocked at the end is read from user space, with no word of its request.
 */
static struct call *call_on_thread(const struct server *server, int tid)
{
	struct call *found = NULL;

	vec_for_each(&server->calls.open, call)
		if ((*call)->tid == tid && !call_is_coroutine(*call) && !server->survey.parks)
			found = *call;
	return found;
}

/* A wait of a period or more is never missed, so it counts for its exact length. */
static struct request_part part_of(const struct sample *sample, const struct call *call,
				   uint64_t period_ns)
{
	struct request_part part = { sample->collecting ? PART_GC : PART_CPU, (char *)sample->peer,
				     sample_ns(sample), .stack = sample->stack };

	if (sample->wait)
		part.what = wait_reason_name(sample->wait);
	if (sample->wait_ns >= period_ns)
		part.duration_ns = MIN(sample->wait_ns,
				       sample->time_ns - MIN(call->start_ns, sample->time_ns));
	if (part.stack.frames[part.stack.depth - 1]->marker == MARKER_REQUEST)
		part.stack.depth--;
	return part;
}

static void requests_observe(void *source, const struct sample *sample)
{
	struct requests *requests = source;
	struct server *server;
	struct request_part part;
	struct call *call;

	if (!sample->request && !(requests->ending && sample->wait))
		return;
	server = table_find(entries_servers(requests->entries), hash_number(sample->process->pid),
			    NULL, NULL);
	if (!server)
		return;
	call = sample->request ? calls_find(&server->calls, sample->request)
			       : call_on_thread(server, sample->tid);
	if (!call || (!sample->request && sample->time_ns <= call->start_ns))
		return;
	part = part_of(sample, call, requests->host->period_ns);
	call->threads_ns += sample->tid != call->tid ? part.duration_ns : 0;
	if (part.duration_ns)
		calls_add_part(&server->calls, call, &part);
}

static void requests_process_started(void *source, struct instance *instance)
{
	entries_add(((struct requests *)source)->entries, instance);
}

static void requests_process_ended(void *source, struct instance *instance)
{
	entries_remove(((struct requests *)source)->entries, instance);
}

static void requests_before_drain(void *source, enum flush why)
{
	((struct requests *)source)->ending = why == FLUSH_END;
}

/* A request whose end was lost would seem to go on, so none that is open can be trusted then. */
static void check_losses(struct requests *requests)
{
	uint64_t lost = request_program_lost(requests->program);
	struct server *server;

	if (lost == requests->lost_in_kernel)
		return;
	requests->left_out += lost - requests->lost_in_kernel;
	requests->lost_in_kernel = lost;
	table_for_each(entries_servers(requests->entries), server) {
		requests->left_out += server->calls.open.count;
		calls_clear(&server->calls);
	}
}

static bool requests_after_drain(void *source, enum flush why)
{
	struct requests *requests = source;
	struct server *server;

	if (!requests->program)
		return true;
	check_losses(requests);
	if (why != FLUSH_END)
		return true;
	table_for_each(entries_servers(requests->entries), server)
		end_all(server, requests->host->end_ns);
	entries_report_missing(requests->entries);
	return true;
}

static void requests_totals(const void *source, struct event_totals *totals)
{
	const struct requests *requests = source;

	totals->requests_left_out += requests->left_out;
	totals->servers += entries_found(requests->entries);
	totals->servers_refused |= entries_refused(requests->entries);
}

const struct source_ops source_requests = {
	.triggers = 1 << TRIGGER_REQUEST_START | 1 << TRIGGER_REQUEST_END |
		    1 << TRIGGER_REQUEST_SEND | 1 << TRIGGER_REQUEST_REPLY,
	.configure = requests_configure,
	.open = requests_open,
	.close = requests_close,
	.inspect = requests_inspect,
	.inspect_walk = requests_inspect,
	.take = requests_take,
	.observe = requests_observe,
	.process_started = requests_process_started,
	.process_ended = requests_process_ended,
	.before_drain = requests_before_drain,
	.after_drain = requests_after_drain,
	.totals = requests_totals,
};
