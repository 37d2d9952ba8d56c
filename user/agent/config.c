#include "agent/config.h"

#include <event2/http.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "agent/text_file.h"
#include "base/table.h"
#include "base/text.h"
#include "format/otlp.h"
#include "net/message.h"
#include "net/url.h"

/* The kernel wakes us sooner if its buffer fills. */
#define DRAIN_INTERVAL_NS NS_PER_S

struct variable {
	char name[64];
	const char *value; /* NULL where it is unset or empty */
};

/* The variable for profiles outranks the one for all signals. */
static struct variable otlp_variable(const char *suffix)
{
	struct variable variable;

	for (int general = 0; general < 2; general++) {
		snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s%s",
			 general ? "" : "PROFILES_", suffix);
		variable.value = getenv(variable.name);
		if (variable.value && *variable.value)
			return variable;
	}
	variable.value = NULL;
	return variable;
}

/* A variable is read only where it decides something, so that a stray one stops nobody. */
static int fill_from_environment(struct settings *settings, struct error *error)
{
	static const struct {
		enum setting_id id;
		const char *suffix, *unit;
	} standard[] = {
		{ SETTING_OTLP, "ENDPOINT", "" },
		{ SETTING_OTLP_COMPRESSION, "COMPRESSION", "" },
		{ SETTING_TIMEOUT, "TIMEOUT", "ms" },
		{ SETTING_CA_FILE, "CERTIFICATE", "" },
		{ SETTING_CERT_FILE, "CLIENT_CERTIFICATE", "" },
		{ SETTING_KEY_FILE, "CLIENT_KEY", "" },
	};
	int result = 0;

	for (size_t i = 0; i < ARRAY_SIZE(standard) && !result; i++) {
		struct variable variable = otlp_variable(standard[i].suffix);
		char *text;

		if (!variable.value || settings->values[standard[i].id].origin ||
		    (i && !settings->values[SETTING_OTLP].text))
			continue;
		text = xasprintf("%s%s", variable.value, standard[i].unit);
		result = settings_set(settings, standard[i].id, text, variable.name, error);
		free(text);
	}
	return result;
}

/* The flags that all commands share have been checked, and are not among the settings yet. */
static void take_shared_flags(struct settings *settings, const struct session_options *given)
{
	const unsigned int numbers[SETTING_COUNT] = {
		[SETTING_RATE] = given->rate,
		[SETTING_NATIVE] = given->native.native,
		[SETTING_KERNEL] = given->native.kernel,
		[SETTING_ASYNC] = given->async,
	};
	char text[16];

	for (int id = 0; id < SETTING_COUNT; id++) {
		snprintf(text, sizeof(text), "%u", numbers[id]);
		if (numbers[id])
			settings_set(settings, id, id == SETTING_RATE ? text : "yes",
				     setting_table[id].name, &(struct error){ 0 });
	}
}

static int gather(struct settings *settings, const struct flags *flags, struct error *error)
{
	int result = flags->config_path ? settings_read(settings, flags->config_path, error) : 0;

	settings_overlay(settings, &flags->settings);
	take_shared_flags(settings, &flags->session);
	if (!result)
		result = fill_from_environment(settings, error);
	for (int id = 0; id < SETTING_COUNT && !result; id++)
		if (setting_table[id].fallback && !settings->values[id].origin)
			result = settings_set(settings, id, setting_table[id].fallback,
					      setting_table[id].name, error);
	return result;
}

static int add_headers_of_variable(struct client *client, struct error *error)
{
	struct variable variable = otlp_variable("HEADERS");
	char *copy = xstrdup(variable.value ? variable.value : ""), *rest = copy, *pair;
	int result = 0;

	while (!result && (pair = strsep(&rest, ","))) {
		char *name = text_trim(strsep(&pair, "="));
		char *value = pair ? evhttp_uridecode(text_trim(pair), false, NULL) : NULL;

		if (value)
			result = client_set_header(client, name, value, error);
		else if (*name)
			result = error_set(error, -EINVAL,
					   "an entry has no =\nGive NAME=VALUE,NAME=VALUE.");
		free(value);
	}
	free(copy);
	return result ? error_blame(error, variable.name) : 0;
}

/* No error repeats a line, as it may be a secret. */
static int add_headers_of_file(struct client *client, const char *path, struct error *error)
{
	struct text_file file;
	int result = text_file_open(&file, path, error);
	char *line;

	while (!result && (line = text_file_line(&file))) {
		char *name = strsep(&line, ":=");

		if (*name == '#' || (!*name && !line))
			continue;
		result = line ? client_set_header(client, text_trim(name), text_trim(line), error)
			      : error_set(error, -EINVAL,
					  "this is not a header\nWrite Name: value.");
		if (result)
			error_format(error, "%s:%d: %s", path, file.number, error->text);
	}
	text_file_close(&file);
	return result;
}

static int check_protocol(const struct config *config, struct error *error)
{
	struct variable protocol = otlp_variable("PROTOCOL");

	if (!text_starts_with(config_origin(config, SETTING_OTLP), "OTEL_") || !protocol.value ||
	    !strcmp(protocol.value, "http/protobuf"))
		return 0;
	return error_set(error, -EINVAL,
			 "%s: pybpf speaks http/protobuf, not %s\n"
			 "Give --otlp the receiver's HTTP port, which is usually 4318.",
			 protocol.name, protocol.value);
}

static int make_client(struct config *config, enum receiver_id receiver, struct error *error)
{
	bool otlp = receiver == RECEIVER_OTLP;
	enum setting_id url = otlp ? SETTING_OTLP : SETTING_PYROSCOPE;
	enum setting_id headers = otlp ? SETTING_OTLP_HEADERS : SETTING_PYROSCOPE_HEADERS;
	struct client_options options = {
		.url = config_text(config, url),
		.route = otlp ? OTLP_ROUTE : "/ingest",
		.proxy = config_text(config, SETTING_PROXY),
		.tls = { config_text(config, SETTING_CA_FILE),
			 config_text(config, SETTING_CERT_FILE),
			 config_text(config, SETTING_KEY_FILE) },
		.timeout_ns = config_number(config, SETTING_TIMEOUT),
	};
	struct client *client;

	if (!options.url)
		return 0;
	if (!strcmp(config_origin(config, url), "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT"))
		options.route = "";
	if (!(client = config->clients[receiver] = client_new(&options, error)))
		return error_blame(error, config_origin(config, url));
	if (otlp && (check_protocol(config, error) || add_headers_of_variable(client, error)))
		return -EINVAL;
	if (config_text(config, headers) &&
	    add_headers_of_file(client, config_text(config, headers), error))
		return error_blame(error, config_origin(config, headers));
	return 0;
}

/* Takes the files one more at a time, so that an error names the key that is at fault. */
static int check_tls_files(const struct config *config, struct error *error)
{
	const char *authorities = config_text(config, SETTING_CA_FILE);
	const char *certificate = config_text(config, SETTING_CERT_FILE);
	const char *key = config_text(config, SETTING_KEY_FILE);
	const struct tls_files steps[] = { { authorities, NULL, NULL },
					   { authorities, certificate, key } };

	for (int step = 0; step < 2; step++) {
		enum setting_id id = step ? SETTING_CERT_FILE : SETTING_CA_FILE;

		if (step ? !certificate && !key : !authorities)
			continue;
		if (!tls_files_check(&steps[step], error))
			continue;
		if (step && key && strstr(error->text, key))
			id = SETTING_KEY_FILE;
		return error_blame(error, config_origin(config, id));
	}
	return 0;
}

static int check_proxy(const struct config *config, struct error *error)
{
	const char *proxy = config_text(config, SETTING_PROXY);
	struct url url = { 0 };
	int result = proxy ? url_parse_proxy(proxy, &url, error) : 0;

	url_release(&url);
	return result ? error_blame(error, config_origin(config, SETTING_PROXY)) : 0;
}

static int read_token(struct config *config, const char *path, struct error *error)
{
	struct text_file file;
	int result = text_file_open(&file, path, error), count = 0;
	char *line;

	while (!result && (line = text_file_line(&file)))
		if (*line && !count++)
			config->token = xstrdup(line);
	text_file_close(&file);
	if (!result && (count != 1 || !http_field_valid("Authorization", config->token)))
		result = error_set(error, -EINVAL,
				   "%s does not hold one token\n`openssl rand -hex 32` makes one.",
				   path);
	return result ? error_blame(error, config_origin(config, SETTING_TOKEN_FILE)) : 0;
}

static int prepare_listening(struct config *config, struct error *error)
{
	const char *address = config_text(config, SETTING_LISTEN);
	const char *token_file = config_text(config, SETTING_TOKEN_FILE);

	if (token_file && read_token(config, token_file, error))
		return -EINVAL;
	if (!address)
		return 0;
	server_address_parse(address, &config->address, error);
	if (config->address.loopback || config->token || config_number(config, SETTING_NO_AUTH))
		return 0;
	return error_set(error, -EINVAL,
			 "%s: %s would show this host's stacks to the network\n"
			 "Give --token-file FILE, or --no-auth to go without a token.",
			 config_origin(config, SETTING_LISTEN), address);
}

static void derive_labels(struct config *config)
{
	const char *host = config_text(config, SETTING_HOST);
	struct utsname system;
	char *name;

	uname(&system);
	name = text_printable(host ? host : system.nodename);
	labels_set_all(&config->labels, &config->settings.labels);
	labels_set_text(&config->labels, LABEL_HOST, name);
	free(name);
}

static void derive_session(struct config *config, const struct flags *flags)
{
	struct session_options *session = &config->session;

	*session = flags->session;
	session->rate = config_number(config, SETTING_RATE);
	session->native.native = config_number(config, SETTING_NATIVE);
	session->native.kernel = config_number(config, SETTING_KERNEL);
	session->async = config_number(config, SETTING_ASYNC);
	session->requests.names = config_number(config, SETTING_REQUESTS);
	session->requests.hide_paths = !config_number(config, SETTING_REQUEST_PATHS);
	if (config_number(config, SETTING_OFF_CPU))
		session->mode = MODE_WALL;
	if (config_number(config, SETTING_PAUSES))
		session->event_kinds |= 1 << EVENT_GC | 1 << EVENT_GIL | 1 << EVENT_WAIT;
	if (config_number(config, SETTING_STALLS))
		session->event_kinds |= 1 << EVENT_STALL;
	session->threshold_ns = config_number(config, SETTING_THRESHOLD);
	/* Only /metrics shows them. They are exact where the scheduler is hooked in any case. */
	session->gil_totals =
		config_text(config, SETTING_LISTEN) && !config_number(config, SETTING_NO_GIL_WAITS);
	if (session->gil_totals && session->event_kinds)
		session->other_modes = 1 << MODE_GIL;
	session->service_labels = session->deaths = true;
	session->drain_interval_ns = DRAIN_INTERVAL_NS;
}

/* A file's number changes when the file does, so that a reload can tell. */
static void stamp_files(struct settings *settings)
{
	for (int id = 0; id < SETTING_COUNT; id++) {
		struct value *value = &settings->values[id];
		struct stat status;

		if (setting_table[id].type == TYPE_FILE && value->text &&
		    !stat(value->text, &status))
			value->number =
				hash_bytes(&status.st_mtim, sizeof(status.st_mtim), status.st_ino);
	}
}

struct config *config_load(const struct flags *flags, struct error *error)
{
	struct config *config = xcalloc(1, sizeof(*config));

	if (gather(&config->settings, flags, error) || check_tls_files(config, error) ||
	    check_proxy(config, error) || make_client(config, RECEIVER_OTLP, error) ||
	    make_client(config, RECEIVER_PYROSCOPE, error) || prepare_listening(config, error)) {
		config_free(config);
		return NULL;
	}
	stamp_files(&config->settings);
	derive_labels(config);
	derive_session(config, flags);
	return config;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (int receiver = 0; receiver < RECEIVER_COUNT; receiver++)
		client_free(config->clients[receiver]);
	settings_release(&config->settings);
	labels_release(&config->labels);
	free(config->token);
	free(config);
}
