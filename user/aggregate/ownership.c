#include "aggregate/ownership.h"

#include <fnmatch.h>
#include <string.h>

#include "base/table.h"
#include "base/text.h"
#include "model/stack.h"

/* What a frame is, until its process has been looked at. */
enum kind {
	KIND_OTHER,
	KIND_APPLICATION,
	KIND_LIBRARY,
	KIND_INLINE,	/* <string>: `python -c`, or what a library has made with exec() */
	KIND_INSTALLED, /* a package that a process may have been started as */
	KIND_SPAWN,	/* shows that multiprocessing wrote the process's `python -c` */
};

struct process_code {
	bool has_files, is_spawned;
};

/* These are started by name, but the application is what they go on to run. */
static bool is_runner(const char *package)
{
	static const char *const runners[] = {
		"gunicorn",  "uvicorn",	 "hypercorn", "daphne",
		"granian",   "waitress", "django",    "flask",
		"fastapi",   "celery",	 "rq",	      "dramatiq",
		"pytest",    "IPython",	 "ipykernel", "ipykernel_launcher",
		"streamlit",
	};

	for (size_t at = 0; at < ARRAY_SIZE(runners); at++)
		if (!strcmp(package, runners[at]))
			return true;
	return false;
}

/* The script that pip writes for an entry point only imports its package. */
static bool is_entry_point(const struct frame *frame)
{
	const char *path = frame->path ?: "", *name = text_basename(path);

	return !strcmp(frame->name, "<module>") && frame->line < 40 && !strchr(name, '.') &&
	       name - path >= 5 && text_starts_with(name - 5, "/bin/");
}

static const struct ownership_rule *rule_for(const struct frame *frame, const char *package,
					     const struct ownership_rules *rules)
{
	const char *names[] = { package, frame->file, frame->path };

	for (size_t at = rules->count; at; at--)
		for (size_t name = 0; name < ARRAY_SIZE(names); name++)
			if (names[name] && !fnmatch(rules->list[at - 1].pattern, names[name], 0))
				return &rules->list[at - 1];
	return NULL;
}

static enum kind kind_of(const struct frame *frame, const struct ownership_rules *rules)
{
	char package[PACKAGE_NAME_SIZE];
	const struct ownership_rule *rule;

	if (frame->kind != FRAME_PYTHON)
		return KIND_OTHER;
	rule = rule_for(frame, frame_package(frame, package), rules);
	if (rule)
		return rule->application ? KIND_APPLICATION : KIND_LIBRARY;
	if (text_same(frame->file, "<string>"))
		return text_starts_with(frame->name, "__create_fn__") ? KIND_LIBRARY : KIND_INLINE;
	if (!frame_in_library(frame))
		return is_entry_point(frame) ? KIND_LIBRARY : KIND_APPLICATION;
	if (!frame_in_standard_library(frame))
		return is_runner(package) ? KIND_LIBRARY : KIND_INSTALLED;
	if (frame_is(frame, "/multiprocessing/spawn.py", NULL) ||
	    frame_is(frame, "/multiprocessing/forkserver.py", NULL) ||
	    frame_is(frame, "/multiprocessing/resource_tracker.py", "main"))
		return KIND_SPAWN;
	return KIND_LIBRARY;
}

static struct process_code *process_of(struct table *processes, const struct labels *labels)
{
	const struct label *pid = labels_find(labels, LABEL_PID);
	const struct label *command = labels_find(labels, LABEL_COMMAND);
	uint64_t hash =
		hash_text(command ? command->text : NULL, hash_number(pid ? pid->number : 0));
	struct process_code *process = table_find(processes, hash, NULL, NULL);

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		table_insert(processes, hash, process);
	}
	return process;
}

static void note_stack(struct process_code *process, const uint8_t *kinds,
		       const struct profile_entry *entry)
{
	for (uint32_t at = 0; at < entry->depth; at++) {
		process->has_files |= kinds[entry->frames[at]] == KIND_APPLICATION;
		process->is_spawned |= kinds[entry->frames[at]] == KIND_SPAWN;
	}
}

/* `python -m shop.jobs` and the entry point `shop-admin` both start the package shop. */
static bool was_started_as(const struct label *command, const struct frame *frame)
{
	char package[PACKAGE_NAME_SIZE];
	size_t length = strlen(frame_package(frame, package));

	if (!command || !command->text)
		return false;
	for (size_t at = 0; at < length; at++)
		if (command->text[at] != package[at] &&
		    !(command->text[at] == '-' && package[at] == '_'))
			return false;
	return !command->text[length] || strchr(".-", command->text[length]);
}

static void claim_stack(const struct profile *profile, const struct process_code *process,
			const uint8_t *kinds, const struct profile_entry *entry, uint8_t *owners)
{
	const struct label *command =
		labels_find(profile_labels(profile, entry->labels), LABEL_COMMAND);
	/* The label of `python -c` is the interpreter's name, and a profile may have none. */
	bool may_be_inline = !process->is_spawned &&
			     (!command || !command->text || text_starts_with(command->text, "py"));

	for (uint32_t at = 0; at < entry->depth; at++) {
		uint32_t id = entry->frames[at];

		if ((kinds[id] == KIND_INLINE && may_be_inline) ||
		    (kinds[id] == KIND_INSTALLED && owners[id] != OWNER_APPLICATION &&
		     was_started_as(command, profile_frame(profile, id))))
			owners[id] = OWNER_APPLICATION;
	}
}

static void claim_served(const struct profile *profile, const uint8_t *kinds,
			 const struct profile_entry *entry, uint8_t *owners)
{
	const struct label *served =
		labels_find(profile_labels(profile, entry->labels), LABEL_APP_PACKAGE);
	char package[PACKAGE_NAME_SIZE];

	for (uint32_t at = 0; served && at < entry->depth; at++) {
		const struct frame *frame = profile_frame(profile, entry->frames[at]);

		if (kinds[entry->frames[at]] == KIND_INSTALLED &&
		    owners[entry->frames[at]] != OWNER_APPLICATION &&
		    text_same(served->text, frame_package(frame, package)))
			owners[entry->frames[at]] = OWNER_APPLICATION;
	}
}

uint8_t *profile_owners(const struct profile *profile, const struct ownership_rules *rules)
{
	size_t frames = profile_frame_count(profile), entries = profile_entry_count(profile);
	uint8_t *kinds = xcalloc(frames, 1), *owners = xcalloc(frames, 1);
	struct table processes = { 0 };

	for (size_t id = 0; id < frames; id++) {
		kinds[id] = kind_of(profile_frame(profile, id), rules);
		if (kinds[id] != KIND_OTHER)
			owners[id] =
				kinds[id] == KIND_APPLICATION ? OWNER_APPLICATION : OWNER_LIBRARY;
	}
	for (size_t id = 0; id < entries; id++) {
		const struct profile_entry *entry = profile_entry(profile, id);

		note_stack(process_of(&processes, profile_labels(profile, entry->labels)), kinds,
			   entry);
	}
	for (size_t id = 0; id < entries; id++) {
		const struct profile_entry *entry = profile_entry(profile, id);
		const struct process_code *process =
			process_of(&processes, profile_labels(profile, entry->labels));

		claim_served(profile, kinds, entry, owners);
		if (!process->has_files)
			claim_stack(profile, process, kinds, entry, owners);
	}
	table_release(&processes, free);
	free(kinds);
	return owners;
}
