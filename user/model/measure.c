#include "model/measure.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/quantity.h"

static const struct {
	const char *name;
	enum unit unit;
	const char *type; /* in pprof */
} modes[MODES] = {
	[MODE_CPU] = { "cpu", UNIT_PERIODS, "cpu" },
	[MODE_WALL] = { "wall", UNIT_PERIODS, "wall" },
	[MODE_OFFCPU] = { "offcpu", UNIT_PERIODS, "off_cpu" },
	[MODE_GIL] = { "gil", UNIT_PERIODS, "gil" },
	[MODE_FAULTS] = { "faults", UNIT_EVENTS, "faults" },
};

static const char *const unit_names[UNIT_OTHER] = {
	[UNIT_PERIODS] = "nanoseconds",
	[UNIT_NANOSECONDS] = "nanoseconds",
	[UNIT_BYTES] = "bytes",
	[UNIT_EVENTS] = "count",
};

const char *mode_name(enum mode mode)
{
	return modes[mode].name;
}

bool mode_parse(const char *name, enum mode *mode)
{
	for (enum mode each = 0; each < MODES; each++) {
		if (!strcmp(name, modes[each].name)) {
			*mode = each;
			return true;
		}
	}
	return false;
}

/* A text that is too long is cut between two characters. */
static void set_text(char to[MEASURE_TEXT_SIZE], const char *text)
{
	size_t length = strnlen(text, MEASURE_TEXT_SIZE - 1);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	*(char *)mempcpy(to, text, length) = '\0';
}

struct measure mode_measure(enum mode mode, uint64_t period_ns)
{
	struct measure measure = { .unit = modes[mode].unit };

	set_text(measure.name, modes[mode].name);
	if (measure.unit == UNIT_PERIODS)
		measure.period_ns = period_ns;
	return measure;
}

enum mode measure_mode(const struct measure *measure)
{
	enum mode mode;

	return mode_parse(measure->name, &mode) && modes[mode].unit == measure->unit ? mode : MODES;
}

struct measure measure_of_type(const char *name, const char *unit)
{
	struct measure measure = { .unit = UNIT_NANOSECONDS };

	set_text(measure.name, name);
	while (measure.unit < UNIT_OTHER && strcmp(unit, unit_names[measure.unit]) != 0)
		measure.unit++;
	if (measure.unit == UNIT_OTHER)
		set_text(measure.other_unit, unit);
	return measure;
}

struct measure measure_of_samples(const char *name, const char *unit, uint64_t period_ns)
{
	for (enum mode mode = 0; period_ns && mode < MODES; mode++)
		if (modes[mode].unit == UNIT_PERIODS && !strcmp(name, modes[mode].type) &&
		    !strcmp(unit, unit_names[UNIT_PERIODS]))
			return mode_measure(mode, period_ns);
	return (struct measure){ 0 };
}

const char *measure_type_name(const struct measure *measure)
{
	enum mode mode = measure_mode(measure);

	return mode == MODES ? measure->name : modes[mode].type;
}

const char *measure_unit_name(const struct measure *measure)
{
	return measure->unit == UNIT_OTHER ? measure->other_unit : unit_names[measure->unit];
}

bool measures_alike(const struct measure *one, const struct measure *other)
{
	if (one->unit != other->unit)
		return false;
	if (one->unit == UNIT_PERIODS && !(one->period_ns && other->period_ns))
		return true;
	return !strcmp(one->name, other->name) && !strcmp(one->other_unit, other->other_unit);
}

struct measure_words measure_words(const struct measure *measure, bool in_full)
{
	struct measure_words words = { "samples" };

	if (measure->unit == UNIT_PERIODS && measure->period_ns && in_full)
		snprintf(words.text, sizeof(words.text), "samples of %s time", measure->name);
	else if (measure->unit != UNIT_PERIODS && measure_mode(measure) != MODES)
		snprintf(words.text, sizeof(words.text), "%s", measure->name);
	else if (measure->unit != UNIT_PERIODS)
		snprintf(words.text, sizeof(words.text), "%s/%s", measure->name,
			 measure_unit_name(measure));
	return words;
}

struct measure_words measure_count_words(const struct measure *measure, uint64_t count)
{
	struct measure_words words;

	if (measure->unit == UNIT_BYTES)
		snprintf(words.text, sizeof(words.text), "%s", bytes_text((int64_t)count));
	else
		snprintf(words.text, sizeof(words.text), "%" PRIu64, count);
	return words;
}
