#include "top/process_list.h"

#include <pwd.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "model/wait.h"
#include "top/command.h"
#include "top/samples.h"

/* What a process takes as it starts is no growth. */
#define SETTLING_NS NS_PER_S
#define ANCESTORS_MAX 8

static const char *user_name(struct process_list *process_list, unsigned int uid)
{
	char *name = table_find(&process_list->users, hash_number(uid), NULL, NULL);

	if (!name) {
		const struct passwd *account = getpwuid(uid);

		name = account ? text_printable(account->pw_name) : xasprintf("%u", uid);
		table_insert(&process_list->users, hash_number(uid), name);
	}
	return name;
}

struct process_row *process_list_get(const struct process_list *process_list, int pid)
{
	return table_find(&process_list->members, hash_number(pid), NULL, NULL);
}

static void member_clear(struct process_row *member)
{
	free(member->version);
	labels_release(&member->labels);
	free(member->command);
	free(member->title);
	free(member->problem);
	free(member->summary);
}

static void member_free(void *member)
{
	member_clear(member);
	free(member);
}

static void member_drop(struct process_list *process_list, struct process_row *member)
{
	table_remove(&process_list->members, hash_number(member->pid), member);
	process_list->exited--;
	member_free(member);
}

static void member_summarise(struct process_row *member, const char *remark)
{
	free(member->summary);
	member->summary =
		remark ? xasprintf("[%s] %s", remark, member->command) : xstrdup(member->command);
}

/* A worker sets its own title after the fork, by when it has been announced with its parent's. */
static bool member_read(const struct process_list *process_list, struct process_row *member,
			struct usage *usage)
{
	if (!process_list->read_usage(member->pid, usage))
		return false;
	if (usage->command) {
		free(member->command);
		member->command = usage->command;
		usage->command = NULL;
		member_summarise(member, member->problem);
	}
	return true;
}

void process_list_add(struct process_list *process_list, const struct process *process,
		      uint64_t now_ns)
{
	struct process_row *member = process_list_get(process_list, process->pid);

	/* After an exec, or where a pid is used again, the newcomer takes over the row. */
	if (member) {
		process_list->exited -= !!member->exited_ns;
		member_clear(member);
	} else {
		member = xcalloc(1, sizeof(*member));
		table_insert(&process_list->members, hash_number(process->pid), member);
	}
	*member = (struct process_row){
		.pid = process->pid,
		.user = user_name(process_list, process->uid),
		.version = xasprintf("%s%s", process->version ?: "?",
				     process->traits & TRAIT_FREE_THREADED ? "t" : ""),
		.command = xstrdup(process->command_line ?: ""),
		.added_ns = now_ns,
		.problem = process->problem ? xstrdup(process->problem) : NULL,
		.jit_backend = process_jit_backend(process),
		.listed = member->listed,
		.has_no_gil = process->traits & TRAIT_FREE_THREADED,
	};
	labels_set_all(&member->labels, &process->labels);
	member_summarise(member, member->problem);
	if (member_read(process_list, member, &member->usage))
		member->usage_ns = now_ns;
}

void process_list_remove(struct process_list *process_list, int pid, uint64_t now_ns)
{
	struct process_row *member = process_list_get(process_list, pid);

	if (!member || member->exited_ns)
		return;
	member->exited_ns = now_ns;
	member_summarise(member, "exited");
	if (++process_list->exited > PROCESS_LIST_EXITED_MAX && !member->listed)
		member_drop(process_list, member);
}

void process_list_count(struct process_list *process_list, const struct sample *sample)
{
	struct process_row *member = process_list_get(process_list, sample->process->pid);
	uint64_t time_ns = sample_ns(sample);

	if (!member)
		return;
	member->has_subinterpreters |= sample->interpreter != 0;
	member->share_ns[SHARE_GIL] += sample->holds_gil && !sample->wait ? time_ns : 0;
	member->share_ns[SHARE_GIL_WAIT] += sample->wait == WAIT_GIL ? time_ns : 0;
	member->share_ns[SHARE_COLLECTOR] += sample->collecting ? time_ns : 0;
}

/* Samples come in whole periods, and so a share that is made of few can come out too large. */
static double share_max(const struct process_row *member, enum share share, unsigned int threads)
{
	bool one_gil = !member->has_no_gil && !member->has_subinterpreters;

	return share != SHARE_GIL_WAIT && one_gil ? 100 : 100.0 * threads;
}

static void member_measure(const struct process_list *process_list, struct process_row *member,
			   uint64_t now_ns)
{
	struct usage usage;

	if (member->exited_ns || !member_read(process_list, member, &usage)) {
		member->cpu_percent = 0;
		member->usage = (struct usage){ .parent = member->usage.parent };
		memset(member->share_percent, 0, sizeof(member->share_percent));
		return;
	}
	if (!member->first_resident || now_ns - member->added_ns < SETTLING_NS)
		member->first_resident = usage.resident;
	member->usage.resident = usage.resident;
	if (now_ns - member->usage_ns < USAGE_SPAN_MIN_NS)
		return;
	if (member->usage_ns && usage.cpu_ns >= member->usage.cpu_ns)
		member->cpu_percent =
			100.0 * (usage.cpu_ns - member->usage.cpu_ns) / (now_ns - member->usage_ns);
	member->cpu_percent = MIN(member->cpu_percent, 100.0 * usage.threads);
	for (enum share share = 0; share < SHARES; share++) {
		member->share_percent[share] =
			MIN(100.0 * member->share_ns[share] / (now_ns - member->usage_ns),
			    share_max(member, share, MAX(usage.threads, member->usage.threads)));
		member->share_ns[share] = 0;
	}
	member->usage = usage;
	member->usage_ns = now_ns;
}

static enum tier tier_of(const struct profile *profile, const struct profile_entry *entry)
{
	for (uint32_t at = 0; at < entry->depth; at++) {
		const struct frame *frame = profile_frame(profile, entry->frames[at]);

		if (frame->kind == FRAME_PYTHON)
			return frame->flags & FRAME_JIT ? TIER_COMPILED : TIER_INTERPRETED;
		if (frame->marker == MARKER_COLLECTOR || frame->marker == MARKER_COMPILER)
			break;
	}
	return TIER_RUNTIME;
}

/* A child of multiprocessing, or one that has not made an exec, is named after its parent. */
static void member_entitle(const struct process_list *process_list, struct process_row *member)
{
	const struct process_row *named = member;

	member->role = command_role(member->command);
	for (int depth = 0; depth < ANCESTORS_MAX; depth++) {
		const struct process_row *parent =
			process_list_get(process_list, named->usage.parent);

		if (!parent ||
		    (!command_role(named->command) && !text_same(parent->command, named->command)))
			break;
		if (named == member && text_same(parent->command, member->command))
			member->role = "fork";
		named = parent;
	}
	free(member->title);
	member->title = command_role(named->command) ? xstrdup("multiprocessing")
						     : command_shorten(named->command);
}

void process_list_update(struct process_list *process_list, const struct profile *recent,
			 int kept_pid, uint64_t now_ns)
{
	VEC(struct process_row *) gone = { 0 };
	struct process_row *member;

	table_for_each(&process_list->members, member) {
		member_measure(process_list, member, now_ns);
		member->samples = 0;
		memset(member->tiers, 0, sizeof(member->tiers));
		member->listed = true;
	}
	table_for_each(&process_list->members, member)
		member_entitle(process_list, member);
	for (size_t id = 0; id < profile_entry_count(recent); id++) {
		const struct profile_entry *entry = profile_entry(recent, id);

		member = process_list_find(process_list, profile_labels(recent, entry->labels));
		if (member)
			member->samples += entry->count;
		if (member && member->jit_backend)
			member->tiers[tier_of(recent, entry)] += entry->count;
	}
	table_for_each(&process_list->members, member)
		if (member->exited_ns && member->pid != kept_pid &&
		    (!member->samples || now_ns - member->exited_ns > TOP_SPAN_MAX_NS))
			vec_push(&gone, member);
	vec_for_each(&gone, each)
		member_drop(process_list, *each);
	vec_release(&gone);
}

struct process_row *process_list_find(const struct process_list *process_list,
				      const struct labels *labels)
{
	const struct label *pid = labels_find(labels, LABEL_PID);

	return pid ? process_list_get(process_list, pid->number) : NULL;
}

void process_list_release(struct process_list *process_list)
{
	table_release(&process_list->members, member_free);
	table_release(&process_list->users, free);
}
