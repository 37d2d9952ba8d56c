#include "discover/service.h"

#include <event2/http.h>
#include <string.h>

#include "base/text.h"
#include "target/proc.h"
#include "target/title.h"

#define WHOLE_ENVIRONMENT_MAX (2 << 20)

/* For each label, the first of these that has a value decides. */
static const struct declaration {
	const char *label, *variable;
	const char *attribute; /* where the variable is a list of KEY=VALUE */
} declarations[] = {
	{ LABEL_SERVICE, "OTEL_SERVICE_NAME", NULL },
	{ LABEL_SERVICE, "OTEL_RESOURCE_ATTRIBUTES", "service.name" },
	{ LABEL_SERVICE, "DD_SERVICE", NULL },
	{ LABEL_VERSION, "OTEL_RESOURCE_ATTRIBUTES", "service.version" },
	{ LABEL_VERSION, "DD_VERSION", NULL },
};

/* setproctitle moves the environment to the heap, and pads its old place with NULs. */
static bool is_wiped(const struct environment *environment)
{
	return environment->size && memmem(environment->bytes, environment->size, "\0", 2);
}

static char *variable_in_block(const struct environment *environment, const char *name)
{
	const char *at = environment->bytes, *end;
	size_t left = environment->size, length = strlen(name);

	for (; left && (end = memchr(at, '\0', left)); left -= end + 1 - at, at = end + 1)
		if (!strncmp(at, name, length) && at[length] == '=')
			return xstrdup(at + length + 1);
	return NULL;
}

static char *variable_of(const struct environment *environment, const char *name)
{
	const struct instance *instance = environment->instance;
	char *value = variable_in_block(environment, name);

	if (!value && instance && instance->interpreter->ops->variable && is_wiped(environment))
		return instance->interpreter->ops->variable(instance, name);
	return value;
}

/* As in OpenTelemetry's SDKs, a value is percent-encoded, and the last of a key counts. */
static char *attribute_in(char *list, const char *key)
{
	char *pair, *value = NULL;

	while ((pair = strsep(&list, ",")))
		if (!strcmp(text_trim(strsep(&pair, "=")), key) && pair)
			value = text_trim(pair);
	return value ? evhttp_uridecode(value, false, NULL) : NULL;
}

static char *declared_value(const struct environment *environment,
			    const struct declaration *declaration)
{
	char *whole = variable_of(environment, declaration->variable), *value;

	if (!whole || !declaration->attribute)
		return whole;
	value = attribute_in(whole, declaration->attribute);
	free(whole);
	return value;
}

void environment_label(const struct environment *environment, struct labels *labels)
{
	for (size_t i = 0; i < ARRAY_SIZE(declarations); i++) {
		const char *label = declarations[i].label;
		char *value = labels_find(labels, label)
				      ? NULL
				      : declared_value(environment, &declarations[i]);
		char *printable;

		if (value && *value) {
			printable = text_printable_bytes(value, strnlen(value, SERVICE_NAME_MAX));
			labels_set_text(labels, label, printable);
			free(printable);
		}
		free(value);
	}
}

/* The rest of an environment may hold secrets, so our copy is wiped. */
static void label_from_proc(struct instance *instance)
{
	char *bytes = xmalloc(WHOLE_ENVIRONMENT_MAX);
	ssize_t size = proc_read(instance->process.pid, "environ", bytes, WHOLE_ENVIRONMENT_MAX);
	struct environment environment = { bytes, MAX(size, 0), instance };

	environment_label(&environment, &instance->process.labels);
	explicit_bzero(bytes, environment.size);
	free(bytes);
}

static void label_from_environment(struct instance *instance, const struct raw_process *record)
{
	size_t copied = record ? MIN(record->environment_size, ENVIRONMENT_MAX) : 0;

	if (!copied || copied == ENVIRONMENT_MAX)
		label_from_proc(instance);
	if (copied)
		environment_label(&(struct environment){ record->environment, copied, instance },
				  &instance->process.labels);
}

static void inherit(struct instance *instance, const struct instance *parent)
{
	static const char *const keys[] = { LABEL_SERVICE, LABEL_VERSION };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const struct label *label = labels_find(&parent->process.labels, keys[i]);

		if (label && !labels_find(&instance->process.labels, keys[i]))
			labels_set_text(&instance->process.labels, keys[i], label->text);
	}
	instance->service_is_declared = parent->service_is_declared;
}

/*
 * A child takes a name that its parent has declared, even if it was given a clean environment. Any
 * other name it takes only if it runs no script of its own, as multiprocessing's workers do: what
 * a supervisor starts is not the supervisor.
 */
void instance_label_service(struct instance *instance, const struct raw_process *record,
			    const struct instance *parent)
{
	struct process *process = &instance->process;

	if (parent && process->cgroup && !text_same(process->cgroup, parent->process.cgroup))
		parent = NULL;
	if (parent && record && record->forked)
		return inherit(instance, parent);
	label_from_environment(instance, record);
	instance->service_is_declared = labels_find(&process->labels, LABEL_SERVICE);
	if (parent && !instance->service_is_declared &&
	    (parent->service_is_declared || program_is_interpreter(process->name)))
		inherit(instance, parent);
}
