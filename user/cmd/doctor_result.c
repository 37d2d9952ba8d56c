#include "cmd/doctor_result.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

struct result *result_add(result_list *results, const char *check)
{
	vec_push(results, (struct result){ .check = check });
	return &results->items[results->count - 1];
}

void result_set(struct result *result, enum outcome outcome, const char *remedy, const char *format,
		...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	result->outcome = outcome;
	result->detail = text_printable(text);
	result->remedy = remedy ? xstrdup(remedy) : NULL;
}

void result_set_error(struct result *result, enum outcome outcome, struct error *error)
{
	char *remedy = error->text, *cause = strsep(&remedy, "\n");

	result_set(result, outcome, remedy ?: "See the kernel's own words: pybpf doctor --verbose",
		   "%s", cause);
}

bool results_have_failure(const result_list *results)
{
	vec_for_each(results, result)
		if (result->outcome == OUTCOME_FAILED)
			return true;
	return false;
}

void results_release(result_list *results)
{
	vec_for_each(results, result) {
		free(result->detail);
		free(result->remedy);
	}
	vec_release(results);
}
