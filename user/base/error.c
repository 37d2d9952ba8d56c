#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

void error_format(struct error *error, const char *format, ...)
{
	struct error fresh; /* The old text may be among the arguments. */
	va_list args;

	va_start(args, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, args);
	va_end(args);
	*error = fresh;
}

int error_report(const struct error *error)
{
	log_info("%s", error->text);
	return 1;
}
