/* Tells people about a config: all of it, what is doubtful in it, and what a reload changes. */
#include <ctype.h>
#include <string.h>

#include "agent/config.h"
#include "agent/protocol.h"
#include "base/log.h"
#include "base/text.h"

static void print_value(const struct config *config, enum setting_id id, FILE *out)
{
	const char *text = config_text(config, id);
	const char *secret_end = setting_table[id].type == TYPE_URL ? strrchr(text, '@') : NULL;
	const char *scheme_end = secret_end ? strstr(text, "//") : NULL;

	if (secret_end)
		fprintf(out, "%.*s***%s", scheme_end ? (int)(scheme_end + 2 - text) : 0, text,
			secret_end);
	else
		fputs(text, out);
}

void config_print(const struct config *config, FILE *out)
{
	for (int id = 0; id < SETTING_COUNT; id++) {
		fprintf(out, "%s =", setting_table[id].name);
		if (config_text(config, id)) {
			fputc(' ', out);
			print_value(config, id, out);
		}
		fputc('\n', out);
	}
	fputs("\n[labels]\n", out);
	vec_for_each(&config->settings.labels.list, label)
		fprintf(out, "%s = %s\n", label->key, label->text);
}

bool config_keep_lacks_unit(const struct config *config)
{
	const char *text = config_text(config, SETTING_KEEP);

	return !isalpha((unsigned char)text[strlen(text) - 1]);
}

void config_warn(const struct config *config)
{
	const char *keep = config_text(config, SETTING_KEEP);

	if (config_keep_lacks_unit(config))
		log_info(
			"warning: %s: %s has no unit, and so means %s seconds\n"
			"Write %sd for days, or %ss. Until then it removes no window from an earlier run.",
			config_origin(config, SETTING_KEEP), keep, keep, keep, keep);
	if (config_text(config, SETTING_PYROSCOPE) &&
	    config->settings.labels.list.count > PYROSCOPE_FIXED_LABELS_MAX)
		log_info("warning: Pyroscope has room for as few as %d fixed labels\n"
			 "The last by name may be left out of what it is sent. Use fewer.",
			 PYROSCOPE_FIXED_LABELS_MAX);
}

/* "10s" and "10" are the same, and so are "yes" and "on". */
static bool setting_differs(const struct config *old, const struct config *new, enum setting_id id)
{
	if (id == SETTING_KEEP && config_keep_lacks_unit(old) != config_keep_lacks_unit(new))
		return true;
	if (config_number(old, id) != config_number(new, id))
		return true;
	return !config_number(new, id) && setting_table[id].type != TYPE_SWITCH &&
	       !text_same(config_text(old, id), config_text(new, id));
}

static void print_change(const struct config *old, const struct config *new, enum setting_id id,
			 FILE *out)
{
	fprintf(out, ", %s", setting_table[id].name);
	if (!config_text(new, id)) {
		fputs(" is unset", out);
	} else if (text_same(config_text(old, id), config_text(new, id))) {
		fputs(" has a newer file", out);
	} else {
		fputs(" = ", out);
		print_value(new, id, out);
	}
}

static const char *label_text(const struct labels *labels, const char *key)
{
	const struct label *label = labels_find(labels, key);

	return label ? label->text : NULL;
}

static void print_label_changes(const struct labels *old, const struct labels *new, FILE *out)
{
	vec_for_each(&new->list, label)
		if (!text_same(label_text(old, label->key), label->text))
			fprintf(out, ", label %s = %s", label->key, label->text);
	vec_for_each(&old->list, label)
		if (!labels_find(new, label->key))
			fprintf(out, ", label %s is unset", label->key);
}

bool config_labels_differ(const struct config *old, const struct config *new)
{
	vec_for_each(&new->labels.list, label)
		if (!text_same(label_text(&old->labels, label->key), label->text))
			return true;
	return old->labels.list.count != new->labels.list.count;
}

char *config_changes(const struct config *old, const struct config *new)
{
	char *list = NULL, *changes;
	size_t size;
	FILE *out = open_memstream(&list, &size);

	for (int id = 0; id < SETTING_COUNT; id++)
		if (id != SETTING_HOST && setting_differs(old, new, id))
			print_change(old, new, id, out);
	print_label_changes(&old->labels, &new->labels, out);
	fclose(out);
	changes = size ? text_printable(list + strlen(", ")) : NULL;
	free(list);
	return changes;
}
