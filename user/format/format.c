#include "format/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static const struct format_ops *const formats[] = {
	&format_html,	    &format_folded,   &format_pprof, &format_chrometrace,
	&format_speedscope, &format_perfetto, &format_svg,   &format_text,
};

const struct format_ops *format_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const struct format_ops *format = formats[i];

		if (!strcmp(name, format->name) || (format->alias && !strcmp(name, format->alias)))
			return format;
	}
	return NULL;
}

const struct format_ops *format_by_extension(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		for (size_t j = 0; j < ARRAY_SIZE(formats[i]->extensions); j++)
			if (formats[i]->extensions[j] &&
			    text_ends_with(path, formats[i]->extensions[j]))
				return formats[i];
	return NULL;
}

int format_write(const struct format_ops *format, struct profile *profile,
		 const struct format_options *options, FILE *out, struct error *error)
{
	struct format_options own = *options;
	struct profile *shaped, *before = NULL;
	int result;

	if (format->timeline)
		profile_sort_timeline(profile);
	shaped = profile_reshape(profile, &options->shape);
	if (options->before && (before = profile_reshape(options->before, &options->shape)))
		own.before = before;
	result = format->write(shaped ? shaped : profile, &own, out, error);
	profile_free(before);
	profile_free(shaped);
	return result;
}

/* A semicolon would begin another frame, so it is spelled as control characters are. */
static char *escape_semicolons(char *text)
{
	char *escaped, *out;

	if (!strchr(text, ';'))
		return text;
	out = escaped = xmalloc(4 * strlen(text) + 1);
	for (const char *in = text; *in; in++)
		out = *in == ';' ? stpcpy(out, "\\x3b") : mempcpy(out, in, 1);
	*out = '\0';
	free(text);
	return escaped;
}

char *frame_spell(const struct frame *frame)
{
	const char *suffix = frame->kind == FRAME_KERNEL    ? "_[k]"
			     : frame->flags & FRAME_INLINED ? "_[i]"
			     : frame->flags & FRAME_JIT	    ? "_[j]"
							    : "";
	char *text;

	if (!frame->file || frame->kind == FRAME_KERNEL)
		text = xasprintf("%s%s", frame->name, suffix);
	else if (!frame->line)
		text = xasprintf("%s (%s)%s", frame->name, frame->file, suffix);
	else
		text = xasprintf("%s (%s:%u)%s", frame->name, frame->file, frame->line, suffix);
	return escape_semicolons(text);
}

char *function_spell(const struct frame *frame)
{
	return frame_spell(
		&(struct frame){ .name = frame->name, .file = frame->file, .kind = frame->kind });
}

char *profile_describe(const struct profile *profile)
{
	const struct profile_info *info = profile_about(profile);
	uint64_t total = profile_total(profile);
	uint64_t period_ns = info->measure.period_ns;
	char rate[160] = "", span[48] = "";

	if (period_ns)
		snprintf(rate, sizeof(rate), " of %s time at %.6g Hz (%s)", info->measure.name,
			 round(10.0 * NS_PER_S / period_ns) / 10, duration_text(total * period_ns));
	if (info->duration_ns)
		snprintf(span, sizeof(span), " over %s", duration_text(info->duration_ns));
	if (info->measure.unit == UNIT_BYTES)
		return xasprintf("%s of %s%s", measure_count_text(&info->measure, total),
				 info->measure.name, span);
	return xasprintf("%" PRIu64 " %s%s%s", total,
			 total == 1 && info->measure.unit == UNIT_PERIODS
				 ? "sample"
				 : measure_noun(&info->measure),
			 rate, span);
}
