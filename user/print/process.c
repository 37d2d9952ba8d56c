#include "print/process.h"

static const struct {
	enum process_traits trait;
	const char *key;
} traits[] = {
	{ TRAIT_FREE_THREADED, "free-threaded" }, { TRAIT_JIT, "jit" },
	{ TRAIT_TIER_TWO, "tier-two" },		  { TRAIT_FRAME_POINTERS, "frame-pointers" },
	{ TRAIT_UNTESTED, "untested" },
};

char *process_list_traits(const struct process *process)
{
	char *text = xstrdup("");

	for (size_t i = 0; i < ARRAY_SIZE(traits); i++) {
		char *before = text;

		if (!(process->traits & traits[i].trait))
			continue;
		text = xasprintf("%s%s%s", before, *before ? "," : "", traits[i].key);
		free(before);
	}
	return text;
}

char *process_describe_runtime(const struct process *process)
{
	char *list = process_list_traits(process);
	char *text = xasprintf("%s %s%s%s%s", process->runtime, process->version, *list ? " (" : "",
			       list, *list ? ")" : "");

	free(list);
	return text;
}

json_t *process_json(const struct process *process)
{
	json_t *list = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(traits); i++)
		if (process->traits & traits[i].trait)
			json_array_append_new(list, json_string(traits[i].key));
	return json_pack("{si ss? ss? so ss? ss? so}", "pid", process->pid, "runtime",
			 process->runtime, "version", process->version, "traits", list,
			 "command_line", process->command_line, "jit_backend",
			 process_jit_backend(process), "jit_enabled",
			 process->jit.known ? json_boolean(process->jit.enabled) : json_null());
}
