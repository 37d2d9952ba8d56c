/* pybpf ps: which interpreters run here, and what can be seen in each? */
#include <pwd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/command.h"
#include "cmd/jit_share.h"
#include "cmd/options.h"
#include "cmd/stdout.h"
#include "discover/survey.h"
#include "kernel/obstacle.h"
#include "print/ps.h"
#include "target/container.h"

struct entry {
	struct survey survey;
	struct placement placement;
	struct jit_share jit;
	char *user;
};

struct listing {
	struct targets targets;
	bool json;

	VEC(struct entry) entries;
	size_t forbidden; /* listed or not */
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct listing *listing = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &listing->targets;
		return 0;
	case 'j':
		listing->json = true;
		return 0;
	case ARGP_KEY_END:
		if (listing->targets.command)
			argp_error(state, "ps starts no command: start it, then give -p PID");
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "json", 'j', .doc = "Print an array of processes" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Lists the Python processes, whatever they are called, and says why where one cannot be "
	       "read. Without privileges it sees into your own.",
	.children =
		(const struct argp_child[]){
			{ .argp = &options_running_targets, .group = 1 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static char *user_name(unsigned int uid)
{
	const struct passwd *account = getpwuid(uid);

	return account ? text_printable(account->pw_name) : xasprintf("%u", uid);
}

/* Only where a JIT is on does ps take any samples. */
static void measure_jits(struct listing *listing)
{
	jit_share_list shares = { 0 };
	size_t next = 0;

	vec_for_each(&listing->entries, entry)
		if (entry->survey.process.jit.ranges.count)
			vec_push(&shares, (struct jit_share){ .pid = entry->survey.process.pid });
	jit_shares_measure(&shares);
	vec_for_each(&listing->entries, entry)
		if (next < shares.count && shares.items[next].pid == entry->survey.process.pid)
			entry->jit = shares.items[next++];
	vec_release(&shares);
}

static bool belongs(const struct listing *listing, const struct survey *survey)
{
	if (survey->verdict == VERDICT_GONE || survey->verdict == VERDICT_NOT_PYTHON)
		return false;
	return survey->process.runtime || survey->named_like_python ||
	       pids_include(&listing->targets.pids, survey->process.pid);
}

static void add_entries(struct listing *listing, pid_list *pids)
{
	struct discovery *discovery = discovery_new(NULL);

	pids_sort(pids);
	vec_for_each(pids, pid) {
		struct entry entry = { 0 };

		survey_take(discovery, *pid, &entry.survey);
		listing->forbidden += entry.survey.verdict == VERDICT_FORBIDDEN;
		if (belongs(listing, &entry.survey)) {
			placement_of_cgroup(entry.survey.process.cgroup, &entry.placement);
			entry.user = user_name(entry.survey.process.uid);
			vec_push(&listing->entries, entry);
		} else {
			survey_release(&entry.survey);
		}
	}
	discovery_free(discovery);
}

/* A zombie cannot be observed, but it can be listed. */
static int check_pids(struct targets *targets, struct error *error)
{
	int err = targets_check_pids(&(struct targets){ 0 }, error);

	vec_for_each(&targets->pids, pid) {
		struct proc_stat stat;

		if (!err && (proc_stat_read(*pid, &stat) || stat.state != 'Z'))
			err = targets_check_pids(&(struct targets){ .pids = { pid, 1, 1 } }, error);
	}
	return err;
}

static int collect(struct listing *listing, struct error *error)
{
	struct targets *targets = &listing->targets;
	pid_list pids = { 0 };
	int err = check_pids(targets, error) ?: targets_list_once(targets, &pids, error);

	if (err)
		return err;
	add_entries(listing, &pids);
	measure_jits(listing);
	vec_release(&pids);
	return targets->pids.count && !listing->entries.count ? targets_error(targets, error) : 0;
}

static struct ps_row row_of(const struct entry *entry)
{
	return (struct ps_row){
		.process = &entry->survey.process,
		.user = entry->user,
		.container = entry->placement.container,
		.pod = entry->placement.pod,
		.unit = entry->placement.unit,
		.threads = entry->survey.threads,
		.resident_bytes = entry->survey.resident_bytes,
		.jit_percent =
			entry->jit.samples ? 100.0 * entry->jit.compiled / entry->jit.samples : -1,
	};
}

static int terminal_width(void)
{
	struct winsize window;

	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) ? 0 : window.ws_col;
}

static int print(const struct listing *listing)
{
	ps_row_list table = { 0 };
	int status;

	vec_for_each(&listing->entries, entry)
		vec_push(&table, row_of(entry));
	if (listing->json)
		ps_print_json(stdout, &table);
	else
		ps_print(stdout, &table, terminal_width());
	vec_release(&table);
	status = stdout_finish(0);
	if (listing->forbidden)
		log_info("not permitted to look into %zu process%s: %s", listing->forbidden,
			 listing->forbidden == 1 ? "" : "es", obstacle_to_reading(-EPERM).text);
	else if (!listing->entries.count)
		log_info("no Python process is running there");
	return status;
}

static int run(int argc, char **argv)
{
	struct listing listing = { 0 };
	struct error error;
	int status;

	options_parse(&argp, argc, argv, &listing);
	status = collect(&listing, &error) ? error_report(&error) : print(&listing);
	vec_for_each(&listing.entries, entry) {
		survey_release(&entry->survey);
		free(entry->user);
	}
	vec_release(&listing.entries);
	vec_release(&listing.targets.pids);
	return status;
}

const struct command command_ps = {
	.name = "ps",
	.summary = "Which interpreters run here, and what can be seen in each?",
	.argp = &argp,
	.run = run,
};
