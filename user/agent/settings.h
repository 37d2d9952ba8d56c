/* The agent's settings. Each is a key of the config file, and a flag of the same name. */
#pragma once

#include "base/error.h"
#include "model/labels.h"

enum setting_id {
	SETTING_RATE,
	SETTING_NATIVE,
	SETTING_KERNEL,
	SETTING_ASYNC,
	SETTING_REQUESTS,
	SETTING_REQUEST_PATHS,
	SETTING_OFF_CPU,
	SETTING_PAUSES,
	SETTING_STALLS,
	SETTING_THRESHOLD,
	SETTING_INTERVAL,
	SETTING_HOST,
	SETTING_DIR,
	SETTING_KEEP,
	SETTING_MAX_SIZE,
	SETTING_OTLP,
	SETTING_OTLP_HEADERS,
	SETTING_OTLP_COMPRESSION,
	SETTING_PYROSCOPE,
	SETTING_PYROSCOPE_HEADERS,
	SETTING_CA_FILE,
	SETTING_CERT_FILE,
	SETTING_KEY_FILE,
	SETTING_PROXY,
	SETTING_TIMEOUT,
	SETTING_LINGER,
	SETTING_LISTEN,
	SETTING_TOKEN_FILE,
	SETTING_NO_AUTH,
	SETTING_NO_GIL_WAITS,
	SETTING_COUNT,
};

struct setting {
	const char *name;
	enum setting_type {
		TYPE_SWITCH,
		TYPE_RATE,
		TYPE_DURATION,
		TYPE_SIZE,
		TYPE_NAME,
		TYPE_FILE,
		TYPE_DIRECTORY,
		TYPE_URL,
		TYPE_ADDRESS,
		TYPE_COMPRESSION,
	} type;
	const char *fallback; /* or NULL */
	const char *doc;      /* NULL where the flag is one that all commands share */
	uint64_t low, high;   /* of a number */
	bool resamples;	      /* a change needs a new session */
};

extern const struct setting setting_table[SETTING_COUNT];

struct value {
	char *text;	 /* NULL where unset */
	uint64_t number; /* nanoseconds, bytes, or 0 and 1 */
	char *origin;	 /* for errors: "FILE:LINE: KEY", "--FLAG" or a variable's name */
};

/* All zeroes has nothing set. */
struct settings {
	struct value values[SETTING_COUNT];
	struct labels labels;
};

/* An empty text unsets what has no fallback. The error begins with `origin`. */
int settings_set(struct settings *settings, enum setting_id id, const char *text,
		 const char *origin, struct error *error);
int settings_set_label(struct settings *settings, const char *key, const char *text,
		       const char *origin, struct error *error);

/* Takes over all that `over` sets or unsets. */
void settings_overlay(struct settings *settings, const struct settings *over);
void settings_release(struct settings *settings);

/* Reads a config file into empty settings. Its relative paths start from where it is. */
int settings_read(struct settings *settings, const char *path, struct error *error);

/* Puts `origin` before what the error says, and returns -EINVAL. */
int error_blame(struct error *error, const char *origin);
