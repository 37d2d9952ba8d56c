/*
 * What the agent is to do: its settings from every source, checked, with the files that
 * they name.
 */
#pragma once

#include <stdio.h>

#include "agent/settings.h"
#include "net/client.h"
#include "net/server.h"
#include "session/session.h"

enum receiver_id {
	RECEIVER_OTLP,
	RECEIVER_PYROSCOPE,
	RECEIVER_COUNT,
};

/* The command line. It outranks the file, which outranks the environment. */
struct flags {
	const char *config_path;	/* or NULL */
	struct session_options session; /* from the options that all commands share */
	struct settings settings;
};

struct config {
	struct settings settings;
	struct session_options session;
	struct labels labels;			/* the host, and the fixed ones */
	struct client *clients[RECEIVER_COUNT]; /* whoever takes one leaves NULL */
	struct server_address address;		/* where `listen` is set */
	char *token;				/* or NULL */
};

/* It changes nothing outside itself, so a reload can fail here and leave all as it was. */
struct config *config_load(const struct flags *flags, struct error *error);
void config_free(struct config *config);

/* Writes it as a config file, less any passwords. */
void config_print(const struct config *config, FILE *out);

/* Logs what is allowed, but is probably not what was meant. */
void config_warn(const struct config *config);
bool config_keep_lacks_unit(const struct config *config);

/* What differs, in one line and for free(); or NULL where nothing does. */
char *config_changes(const struct config *old, const struct config *new);
bool config_labels_differ(const struct config *old, const struct config *new);

static inline const char *config_text(const struct config *config, enum setting_id id)
{
	return config->settings.values[id].text;
}

static inline uint64_t config_number(const struct config *config, enum setting_id id)
{
	return config->settings.values[id].number;
}

static inline const char *config_origin(const struct config *config, enum setting_id id)
{
	return config->settings.values[id].origin;
}
