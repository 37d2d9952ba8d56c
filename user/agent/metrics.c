#include "agent/metrics.h"

#include <dirent.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "target/proc.h"

struct exposition {
	FILE *out;
	const char *family; /* the last that was declared */
};

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

static void declare(struct exposition *to, const char *name, const char *help)
{
	to->family = name;
	fprintf(to->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		text_ends_with(name, "_total") ? "counter" : "gauge");
}

/* `labels` is keys and values in turn, up to a NULL. Printable text has no newline to escape. */
static void emit_labelled(struct exposition *to, double value, const char *const *labels)
{
	fputs(to->family, to->out);
	for (const char *const *at = labels; *at; at += 2) {
		fprintf(to->out, "%c%s=\"", at == labels ? '{' : ',', at[0]);
		for (const char *in = at[1]; *in; in++) {
			if (*in == '"' || *in == '\\')
				fputc('\\', to->out);
			fputc(*in, to->out);
		}
		fputc('"', to->out);
	}
	fprintf(to->out, "%s %.15g\n", *labels ? "}" : "", value);
}

#define emit(to, value, ...) emit_labelled(to, value, (const char *[]){ __VA_ARGS__, NULL, NULL })

static void single(struct exposition *to, const char *name, double value, const char *help)
{
	declare(to, name, help);
	emit(to, value, NULL);
}

static uint64_t field_of(const char *text, const char *name)
{
	const char *field = strstr(text, name);

	return field ? strtoull(field + strlen(name), NULL, 10) : 0;
}

/* What the kernel charges for the BPF maps and programs that we hold open, some more than once. */
static uint64_t kernel_memory(void)
{
	DIR *listing = opendir("/proc/self/fdinfo");
	char name[300], text[512];
	struct table seen = { 0 };
	struct dirent *entry;
	uint64_t bytes = 0, id;

	while (listing && (entry = readdir(listing))) {
		snprintf(name, sizeof(name), "fdinfo/%s", entry->d_name);
		if (proc_read(getpid(), name, text, sizeof(text)) < 0 ||
		    !strstr(text, "\nmemlock:"))
			continue;
		id = hash_number(field_of(text, "\nmap_id:") << 32 | field_of(text, "\nprog_id:"));
		if (table_find(&seen, id, NULL, NULL))
			continue;
		table_insert(&seen, id, &seen);
		bytes += field_of(text, "\nmemlock:");
	}
	if (listing)
		closedir(listing);
	table_release(&seen, NULL);
	return bytes;
}

static void write_cost(struct exposition *to, const struct agent *agent)
{
	struct proc_stat self = { 0 };
	struct timespec cpu;

	proc_stat_read(getpid(), &self);
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
	declare(to, "pybpf_build_info", "The agent's release.");
	emit(to, 1, "version", PYBPF_VERSION);
	single(to, "process_start_time_seconds", seconds(agent->started_wall_ns),
	       "When the agent started.");
	single(to, "process_cpu_seconds_total", cpu.tv_sec + seconds(cpu.tv_nsec),
	       "CPU time of the agent's own threads.");
	single(to, "process_resident_memory_bytes", self.resident, "The agent's resident memory.");
	single(to, "pybpf_kernel_memory_bytes", kernel_memory(),
	       "Memory of the agent's BPF maps and programs.");
	declare(to, "pybpf_config_reloads_total", "Reloads of the config.");
	emit(to, agent->reloads, "result", "applied");
	emit(to, agent->failed_reloads, "result", "refused");
}

static void write_samples(struct exposition *to, const struct recorder *recorder)
{
	const struct process *process;
	struct tally tally;
	struct event_totals pauses;
	size_t refused = 0;

	recorder_tally(recorder, &tally);
	single(to, "pybpf_samples_total", tally.taken, "Samples taken.");
	declare(to, "pybpf_samples_lost_total", "Samples that were taken and dropped.");
	for (size_t i = 0; i < tally.count; i++)
		if (tally.reasons[i].dropped)
			emit(to, tally.reasons[i].samples, "reason", tally.reasons[i].key);
	declare(to, "pybpf_samples_incomplete_total",
		"Samples kept, but cut short or missing a name.");
	for (size_t i = 0; i < tally.count; i++)
		if (!tally.reasons[i].dropped)
			emit(to, tally.reasons[i].samples, "reason", tally.reasons[i].key);
	session_event_totals(recorder->session, &pauses);
	single(to, "pybpf_pauses_lost_total", pauses.left_out,
	       "Pauses left out because too many came at once.");
	single(to, "pybpf_deaths_lost_total", pauses.deaths_left_out,
	       "Deaths left out of a crash loop.");
	table_for_each(&recorder->processes, process)
		refused += !!process->problem;
	declare(to, "pybpf_processes", "Python processes that are running.");
	emit(to, recorder->processes.count - refused, "state", "profiled");
	emit(to, refused, "state", "unreadable");
}

static void write_store(struct exposition *to, struct store_writer *writer)
{
	static const char *const reasons[WINDOW_LOSSES] = { "disk_full", "write_failed",
							    "disk_slow" };
	struct store_writer_stats stats = store_writer_stats(writer);

	single(to, "pybpf_windows_stored_total", stats.written, "Windows written to the store.");
	declare(to, "pybpf_windows_lost_total", "Windows that could not be stored.");
	for (int reason = 0; reason < WINDOW_LOSSES; reason++)
		emit(to, stats.lost[reason], "reason", reasons[reason]);
	single(to, "pybpf_store_windows", stats.windows, "Windows in the store.");
	single(to, "pybpf_store_bytes", stats.bytes, "The disk that they take.");
}

static void write_receivers(struct exposition *to, struct store_writer *writer)
{
	static const char *const results[RESULT_COUNT] = { "sent", "partial", "rejected", "expired",
							   "corrupt" };
	struct shipper_stats stats[RECEIVER_COUNT];
	const char *names[RECEIVER_COUNT];
	uint64_t now = clock_wall();
	int count = 0;

	for (int i = 0; i < RECEIVER_COUNT; i++) {
		stats[count] = shipper_stats(store_writer_shipper(writer, i));
		names[count] = shipper_name(store_writer_shipper(writer, i));
		count += stats[count].enabled;
	}
	declare(to, "pybpf_queue_windows", "Windows that are queued for a receiver.");
	for (int i = 0; i < count; i++)
		emit(to, stats[i].queued, "receiver", names[i]);
	declare(to, "pybpf_queue_age_seconds", "How long ago the oldest of them began.");
	for (int i = 0; i < count; i++)
		emit(to, stats[i].queued ? seconds(now - MIN(now, stats[i].oldest_ns)) : 0,
		     "receiver", names[i]);
	declare(to, "pybpf_export_windows_total", "Windows that have left a receiver's queue.");
	for (int i = 0; i < count; i++)
		for (int result = 0; result < RESULT_COUNT; result++)
			emit(to, stats[i].windows[result], "receiver", names[i], "result",
			     results[result]);
	declare(to, "pybpf_export_retries_total", "Requests that failed, to be made again.");
	for (int i = 0; i < count; i++)
		emit(to, stats[i].retries, "receiver", names[i]);
	declare(to, "pybpf_export_bytes_total", "Bytes in the bodies of the other requests.");
	for (int i = 0; i < count; i++)
		emit(to, stats[i].bytes, "receiver", names[i]);
}

static uint64_t resident_bytes(const struct recorder *recorder,
			       const struct service_totals *service)
{
	const struct process *process;
	struct proc_stat stat;
	uint64_t bytes = 0;

	table_for_each(&recorder->processes, process)
		if (process->owner == service && !proc_stat_read(process->pid, &stat))
			bytes += stat.resident;
	return bytes;
}

static void write_deaths(struct exposition *to, const struct service_totals *totals)
{
	char name[SIGNAL_NAME_MAX];

	for (int signal = 0; signal < NSIG; signal++)
		if (totals->deaths[signal])
			emit(to, totals->deaths[signal], "service", totals->service, "cause",
			     signal ? signal_name(signal, name) : "oom");
}

static void write_services(struct exposition *to, const struct recorder *recorder)
{
	const struct service_table *services = &recorder->services;

	declare(to, "pybpf_service_processes", "A service's Python processes.");
	vec_for_each(&services->totals, totals)
		emit(to, (*totals)->processes, "service", (*totals)->service);
	declare(to, "pybpf_service_resident_memory_bytes", "Their resident memory, added up.");
	vec_for_each(&services->totals, totals)
		emit(to, resident_bytes(recorder, *totals), "service", (*totals)->service);
	declare(to, "pybpf_service_cpu_seconds_total", "A service's CPU time, by its samples.");
	vec_for_each(&services->totals, totals)
		emit(to, seconds((*totals)->cpu_ns), "service", (*totals)->service);
	declare(to, "pybpf_service_gc_seconds_total",
		"The part of that spent in the garbage collector.");
	vec_for_each(&services->totals, totals)
		emit(to, seconds((*totals)->collector_ns), "service", (*totals)->service);
	declare(to, "pybpf_service_deaths_total", "Its processes that a signal has killed.");
	vec_for_each(&services->totals, totals)
		write_deaths(to, *totals);
	if (!recorder->options.gil_totals && !session_counts(&recorder->options, MODE_GIL))
		return;
	declare(to, "pybpf_service_gil_wait_seconds_total",
		"Time that its threads waited for the GIL.");
	vec_for_each(&services->totals, totals)
		emit(to, seconds((*totals)->gil_wait_ns), "service", (*totals)->service);
}

void metrics_serve(struct agent *agent, struct exchange *exchange)
{
	struct reply reply = { 200, .type = "text/plain; version=0.0.4; charset=utf-8" };
	struct exposition to = { .out = open_memstream(&reply.body, &reply.size) };

	session_drain(agent->recorder.session);
	write_cost(&to, agent);
	write_samples(&to, &agent->recorder);
	write_store(&to, agent->writer);
	write_receivers(&to, agent->writer);
	write_services(&to, &agent->recorder);
	fclose(to.out);
	exchange_reply(exchange, &reply);
}
