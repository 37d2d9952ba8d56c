/* pybpf ps: which interpreters run here, and what can be seen in each? */
#include <pwd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/command.h"
#include "cmd/jit_share.h"
#include "cmd/options.h"
#include "cmd/stdout.h"
#include "discover/survey.h"
#include "present/process.h"
#include "present/stack.h"
#include "target/container.h"

#define COMMAND_WIDTH_MIN 24

enum column {
	COLUMN_PID,
	COLUMN_USER,
	COLUMN_RUNTIME,
	COLUMN_BUILD,
	COLUMN_JIT,
	COLUMN_CONTAINER,
	COLUMN_THREADS,
	COLUMN_COMMAND,
	COLUMNS,
};

static const struct {
	const char *title;
	bool is_number;
} columns[COLUMNS] = {
	{ "PID", true },  { "USER", false },	  { "RUNTIME", false }, { "BUILD", false },
	{ "JIT", false }, { "CONTAINER", false }, { "THREADS", true },	{ "COMMAND", false },
};

struct row {
	struct survey survey;
	struct placement placement;
	struct jit_share jit;
	char *cells[COLUMNS];
};

struct listing {
	struct targets targets;
	bool json;

	VEC(struct row) rows;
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
			{ .argp = &options_targets, .group = 1 },
			{ .argp = &options_common },
			{ 0 },
		},
};

static char *user_name(unsigned int uid)
{
	const struct passwd *account = getpwuid(uid);

	return account ? text_printable(account->pw_name) : xasprintf("%u", uid);
}

static void row_fill(struct row *row)
{
	const struct process *process = &row->survey.process;

	placement_of_cgroup(process->cgroup, &row->placement);
	row->cells[COLUMN_PID] = xasprintf("%d", process->pid);
	row->cells[COLUMN_USER] = user_name(process->uid);
	row->cells[COLUMN_RUNTIME] =
		process->runtime ? xasprintf("%s %s", process->runtime, process->version)
				 : xstrdup("?");
	row->cells[COLUMN_BUILD] = process_list_traits(process);
	row->cells[COLUMN_CONTAINER] =
		xstrndup(row->placement.container, CONTAINER_SHORT_ID_LENGTH);
	row->cells[COLUMN_THREADS] = xasprintf("%u", row->survey.threads);
	row->cells[COLUMN_COMMAND] = xstrdup(process->command_line);
}

static char *jit_cell(const struct row *row)
{
	const struct process *process = &row->survey.process;

	if (!process_jit_backend(process))
		return xstrdup("");
	if (process->jit.known && !process->jit.enabled)
		return xstrdup("off");
	if (!row->jit.samples)
		return xstrdup(process_jit_backend(process));
	return xasprintf("jit %.0f%%", 100.0 * row->jit.compiled / row->jit.samples);
}

/* Only where a JIT is on does ps take any samples. */
static void measure_jits(struct listing *listing)
{
	jit_share_list shares = { 0 };
	size_t next = 0;

	vec_for_each(&listing->rows, row)
		if (row->survey.process.jit.ranges.count)
			vec_push(&shares, (struct jit_share){ .pid = row->survey.process.pid });
	jit_shares_measure(&shares);
	vec_for_each(&listing->rows, row) {
		if (next < shares.count && shares.items[next].pid == row->survey.process.pid)
			row->jit = shares.items[next++];
		row->cells[COLUMN_JIT] = jit_cell(row);
	}
	vec_release(&shares);
}

static bool was_asked_for(const struct targets *targets, int pid)
{
	vec_for_each(&targets->pids, asked)
		if (*asked == pid)
			return true;
	return false;
}

static bool belongs(const struct listing *listing, const struct survey *survey)
{
	if (survey->verdict == VERDICT_GONE || survey->verdict == VERDICT_NOT_PYTHON)
		return false;
	return survey->process.runtime || survey->named_like_python ||
	       was_asked_for(&listing->targets, survey->process.pid);
}

static int ascending(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void add_rows(struct listing *listing, pid_list *pids)
{
	struct discovery *discovery = discovery_new(NULL);

	vec_sort(pids, ascending);
	vec_for_each(pids, pid) {
		struct row row = { 0 };

		survey_take(discovery, *pid, &row.survey);
		listing->forbidden += row.survey.verdict == VERDICT_FORBIDDEN;
		if (belongs(listing, &row.survey)) {
			row_fill(&row);
			vec_push(&listing->rows, row);
		} else {
			survey_release(&row.survey);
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
	add_rows(listing, &pids);
	measure_jits(listing);
	vec_release(&pids);
	return targets->pids.count && !listing->rows.count ? targets_complain(targets, error) : 0;
}

/* How much of a command fits after `used` columns, in bytes. All of it, unless on a terminal. */
static int command_length(const char *command, int used)
{
	struct winsize window;
	size_t length = strlen(command), room;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) || !window.ws_col)
		return length;
	room = MAX(window.ws_col - used, COMMAND_WIDTH_MIN);
	while (room && room < length && (command[room] & 0xc0) == 0x80)
		room--;
	return MIN(room, length);
}

static void print_line(const char *const *cells, const int *widths)
{
	int used = 0;

	for (int at = 0; at < COLUMN_COMMAND; at++)
		used += printf("%*s  ", columns[at].is_number ? widths[at] : -widths[at],
			       *cells[at] ? cells[at] : "-");
	printf("%.*s\n", command_length(cells[COLUMN_COMMAND], used), cells[COLUMN_COMMAND]);
}

static void print_table(const struct listing *listing)
{
	const char *titles[COLUMNS];
	int widths[COLUMNS];

	for (int at = 0; at < COLUMNS; at++) {
		titles[at] = columns[at].title;
		widths[at] = strlen(titles[at]);
		vec_for_each(&listing->rows, row)
			widths[at] = MAX(widths[at], (int)strlen(row->cells[at]));
	}
	print_line(titles, widths);
	vec_for_each(&listing->rows, row) {
		print_line((const char *const *)row->cells, widths);
		if (row->survey.process.problem)
			printf("%*s  cannot be read: %s\n", widths[COLUMN_PID], "",
			       row->survey.process.problem);
	}
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

static void print_json(const struct listing *listing)
{
	json_t *array = json_array();

	vec_for_each(&listing->rows, row) {
		const struct process *process = &row->survey.process;
		json_t *object = process_json(process);

		json_object_update_new(
			object,
			json_pack("{ss? sI ss sI ss? ss? ss? ss? ss?}", "name", process->name,
				  "uid", (json_int_t)process->uid, "user", row->cells[COLUMN_USER],
				  "threads", (json_int_t)row->survey.threads, "container",
				  or_null(row->placement.container), "pod",
				  or_null(row->placement.pod), "unit", or_null(row->placement.unit),
				  "cgroup", process->cgroup, "problem", process->problem));
		json_object_set_new(
			object, "jit_percent",
			row->jit.samples ? json_real(100.0 * row->jit.compiled / row->jit.samples)
					 : json_null());
		json_array_append_new(array, object);
	}
	json_print(stdout, array);
}

static int print(const struct listing *listing)
{
	int status;

	(listing->json ? print_json : print_table)(listing);
	status = stdout_finish(0);
	if (listing->forbidden)
		log_info(
			"not permitted to look into %zu process%s\nRun pybpf with sudo, or grant it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.",
			listing->forbidden, listing->forbidden == 1 ? "" : "es");
	else if (!listing->rows.count)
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
	vec_for_each(&listing.rows, row) {
		survey_release(&row->survey);
		for (int at = 0; at < COLUMNS; at++)
			free(row->cells[at]);
	}
	vec_release(&listing.rows);
	vec_release(&listing.targets.pids);
	return status;
}

const struct command command_ps = {
	.name = "ps",
	.summary = "Which interpreters run here, and what can be seen in each?",
	.argp = &argp,
	.run = run,
};
