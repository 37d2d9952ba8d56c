#include "agent/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/otlp.h"
#include "net/server.h"

#define NS_PER_HOUR (3600 * NS_PER_S)
#define FIXED_LABELS_MAX 32
#define LABEL_LENGTH_MAX 255

const struct setting setting_table[SETTING_COUNT] = {
	[SETTING_RATE] = { "rate", TYPE_RATE, "19", NULL, 1, 20000, .resamples = true },
	[SETTING_NATIVE] = { "native", TYPE_SWITCH, "no", .resamples = true },
	[SETTING_KERNEL] = { "kernel", TYPE_SWITCH, "no", .resamples = true },
	[SETTING_ASYNC] = { "async", TYPE_SWITCH, "no", .resamples = true },
	[SETTING_REQUESTS] = { "requests", TYPE_SWITCH, "no",
			       "Put each sample under the request or job that it is for",
			       .resamples = true },
	[SETTING_REQUEST_PATHS] = { "request-paths", TYPE_SWITCH, "no",
				    "With --requests, keep the paths that fit no route's template",
				    .resamples = true },
	[SETTING_OFF_CPU] = { "off-cpu", TYPE_SWITCH, "no",
			      "Also the time that threads spend waiting, by reason",
			      .resamples = true },
	[SETTING_PAUSES] = { "pauses", TYPE_SWITCH, "no",
			     "Also each long collection, GIL wait and other wait",
			     .resamples = true },
	[SETTING_STALLS] = { "stalls", TYPE_SWITCH, "no",
			     "Also each stall of an event loop; this hooks every system call",
			     .resamples = true },
	[SETTING_THRESHOLD] = { "threshold", TYPE_DURATION, "100ms",
				"The shortest pause or stall to keep", NS_PER_MS, NS_PER_HOUR,
				.resamples = true },
	[SETTING_INTERVAL] = { "interval", TYPE_DURATION, "10s", .doc = "The length of a window",
			       100 * NS_PER_MS, NS_PER_HOUR },
	[SETTING_HOST] = { "host", TYPE_NAME, NULL,
			   .doc = "The host label, if not the host's name" },
	[SETTING_DIR] = { "dir", TYPE_DIRECTORY, "/var/lib/pybpf",
			  .doc = "Where windows are stored" },
	[SETTING_KEEP] = { "keep", TYPE_DURATION, "7d", .doc = "Remove windows older than this",
			   NS_PER_S, 3650 * 24 * NS_PER_HOUR },
	[SETTING_MAX_SIZE] = { "max-size", TYPE_SIZE, "1G",
			       .doc = "Remove the oldest past this much disk" },
	[SETTING_OTLP] = { "otlp", TYPE_URL, NULL,
			   .doc = "Send to the OTLP/HTTP receiver at this base URL" },
	[SETTING_OTLP_HEADERS] = { "otlp-headers", TYPE_FILE, NULL,
				   .doc = "Headers for it, a `Name: value` to a line" },
	[SETTING_OTLP_COMPRESSION] = { "otlp-compression", TYPE_COMPRESSION, "gzip",
				       .doc = "gzip or none" },
	[SETTING_PYROSCOPE] = { "pyroscope", TYPE_URL, NULL,
				.doc = "Push pprof to Pyroscope at this base URL" },
	[SETTING_PYROSCOPE_HEADERS] = { "pyroscope-headers", TYPE_FILE, NULL,
					.doc = "Headers for it" },
	[SETTING_CA_FILE] = { "ca-file", TYPE_FILE, NULL,
			      .doc = "Trust these authorities, and not the system's" },
	[SETTING_CERT_FILE] = { "cert-file", TYPE_FILE, NULL,
				.doc = "A client certificate to show" },
	[SETTING_KEY_FILE] = { "key-file", TYPE_FILE, NULL, .doc = "Its key" },
	[SETTING_PROXY] = { "proxy", TYPE_URL, NULL, .doc = "Send through this HTTP proxy" },
	[SETTING_TIMEOUT] = { "timeout", TYPE_DURATION, "10s",
			      .doc = "Give up on a request after this", 10 * NS_PER_MS,
			      NS_PER_HOUR },
	[SETTING_LINGER] = { "linger", TYPE_DURATION, "30s",
			     .doc = "Once the targets have exited, go on sending for up to this", 0,
			     24 * NS_PER_HOUR },
	[SETTING_LISTEN] = { "listen", TYPE_ADDRESS, NULL,
			     .doc = "Serve the page, pprof and metrics; a bare port means loopback" },
	[SETTING_TOKEN_FILE] = { "token-file", TYPE_FILE, NULL,
				 .doc = "The bearer token that it asks for" },
	[SETTING_NO_AUTH] = { "no-auth", TYPE_SWITCH, "no",
			      .doc = "Serve beyond loopback with no token" },
	[SETTING_NO_GIL_WAITS] = { "no-gil-waits", TYPE_SWITCH, "no",
				   .doc = "Leave GIL waits out of /metrics, and save the polling for them" },
};

int error_blame(struct error *error, const char *origin)
{
	return error_set(error, -EINVAL, "%s: %s", origin, error->text);
}

static bool is_one_of(const char *text, const char *const words[static 4])
{
	for (int i = 0; i < 4; i++)
		if (!strcasecmp(text, words[i]))
			return true;
	return false;
}

/* Such as 4096, 500M, 1.5G, 2 GB or 2GiB: all are powers of 1024. */
static bool size_parse(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMGT";
	const char *suffix = text + strspn(text, "0123456789."), *unit;
	char *end;
	double amount = strtod(text, &end);

	if (end == text || end != suffix)
		return false;
	suffix += *suffix == ' ';
	if (*suffix && (unit = strchr(units, toupper((unsigned char)*suffix)))) {
		amount *= 1ULL << 10 * (unit - units + 1);
		suffix += 1 + (suffix[1] == 'i');
	}
	if ((*suffix && strcasecmp(suffix, "B")) || amount < 1024 || amount >= 0x1p62)
		return false;
	*bytes = amount;
	return true;
}

static int label_check(const char *text, struct error *error)
{
	char *printable = text_printable(text);
	bool plain = !strcmp(printable, text);

	free(printable);
	if (plain && *text && strlen(text) <= LABEL_LENGTH_MAX)
		return 0;
	return error_set(error, -EINVAL,
			 "'%.40s' cannot be a label\nGive 1 to %d bytes of printable UTF-8.", text,
			 LABEL_LENGTH_MAX);
}

static int value_parse(const struct setting *setting, const char *text, uint64_t *number,
		       struct error *error)
{
	switch (setting->type) {
	case TYPE_SWITCH:
		*number = is_one_of(text, (const char *[]){ "yes", "true", "on", "1" });
		if (*number || is_one_of(text, (const char *[]){ "no", "false", "off", "0" }))
			return 0;
		return error_set(error, -EINVAL, "'%s' is neither yes nor no", text);
	case TYPE_RATE:
		if (text_to_number(text, setting->low, setting->high, number))
			return 0;
		return error_set(error, -EINVAL,
				 "'%s' is not a rate\nGive a whole number of samples a second, "
				 "from 1 to %" PRIu64 ".",
				 text, setting->high);
	case TYPE_DURATION:
		if (duration_parse(text, number) && *number >= setting->low &&
		    *number <= setting->high)
			return 0;
		return error_set(error, -EINVAL,
				 "'%s' is not a duration from %s to %s\nGive one such as %s.", text,
				 duration_text(setting->low), duration_text(setting->high),
				 setting->fallback);
	case TYPE_SIZE:
		if (size_parse(text, number))
			return 0;
		return error_set(error, -EINVAL,
				 "'%s' is not a size of 1K or more\nGive one such as 500M or 2G.",
				 text);
	case TYPE_COMPRESSION:
		*number = !strcasecmp(text, "gzip");
		if (*number || !strcasecmp(text, "none"))
			return 0;
		return error_set(error, -EINVAL, "'%s' is neither gzip nor none", text);
	case TYPE_NAME:
		return label_check(text, error);
	case TYPE_ADDRESS:
		return server_address_parse(text, &(struct server_address){ 0 }, error);
	default:
		return *text ? 0 : error_set(error, -EINVAL, "it has no value\nGive it one.");
	}
}

static void value_assign(struct value *value, const char *text, uint64_t number, const char *origin)
{
	free(value->text);
	free(value->origin);
	*value = (struct value){ text ? xstrdup(text) : NULL, number, xstrdup(origin) };
}

int settings_set(struct settings *settings, enum setting_id id, const char *text,
		 const char *origin, struct error *error)
{
	uint64_t number = 0;

	if (!*text && !setting_table[id].fallback)
		text = NULL;
	else if (value_parse(&setting_table[id], text, &number, error))
		return error_blame(error, origin);
	value_assign(&settings->values[id], text, number, origin);
	return 0;
}

static bool is_label_name(const char *key)
{
	for (const char *at = key; *at; at++)
		if (!isascii(*at) ||
		    !(isalpha(*at) || (at > key && (isdigit(*at) || strchr("_.", *at)))))
			return false;
	return *key && strlen(key) <= LABEL_LENGTH_MAX;
}

int settings_set_label(struct settings *settings, const char *key, const char *text,
		       const char *origin, struct error *error)
{
	if (!is_label_name(key))
		error_format(error,
			     "'%s' cannot name a label\n"
			     "Begin with a letter, and go on with letters, digits, _ and dots.",
			     key);
	else if (otlp_label_is_reserved(key))
		error_format(error, "pybpf sets the label '%s' itself\nChoose another name.", key);
	else if (settings->labels.list.count >= FIXED_LABELS_MAX)
		error_format(error, "there are over %d fixed labels\nUse fewer.", FIXED_LABELS_MAX);
	else if (!label_check(text, error)) {
		labels_set_text(&settings->labels, key, text);
		return 0;
	}
	return error_blame(error, origin);
}

void settings_overlay(struct settings *settings, const struct settings *over)
{
	for (int id = 0; id < SETTING_COUNT; id++) {
		const struct value *value = &over->values[id];

		if (value->origin)
			value_assign(&settings->values[id], value->text, value->number,
				     value->origin);
	}
	labels_set_all(&settings->labels, &over->labels);
}

void settings_release(struct settings *settings)
{
	for (int id = 0; id < SETTING_COUNT; id++) {
		free(settings->values[id].text);
		free(settings->values[id].origin);
	}
	labels_release(&settings->labels);
	*settings = (struct settings){ 0 };
}
