#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static struct {
	bool verbose;
	void (*sink)(void *context, const char *message);
	void *context;
} logger;

static void log_print(const char *format, va_list args)
{
	char message[2048], *rest = message;
	const char *prefix = "pybpf: ";

	vsnprintf(message, sizeof(message), format, args);
	while (rest) {
		char *line = text_printable(strsep(&rest, "\n"));

		if (logger.sink)
			logger.sink(logger.context, line);
		else
			fprintf(stderr, "%s%s\n", prefix, line);
		free(line);
		prefix = "       ";
	}
}

void log_info(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_print(format, args);
	va_end(args);
}

void log_debug(const char *format, ...)
{
	va_list args;

	if (!logger.verbose)
		return;
	va_start(args, format);
	log_print(format, args);
	va_end(args);
}

void log_set_verbose(bool verbose)
{
	logger.verbose = verbose;
}

bool log_is_verbose(void)
{
	return logger.verbose;
}

void log_redirect(void (*sink)(void *context, const char *message), void *context)
{
	logger.sink = sink;
	logger.context = context;
}
