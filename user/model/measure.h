/* What the counts of a sample or of a profile stand for. */
#pragma once

#include "base/util.h"

enum unit {
	UNIT_PERIODS, /* of a sampling clock */
	UNIT_NANOSECONDS,
	UNIT_BYTES,
	UNIT_EVENTS,
	UNIT_OTHER, /* another producer's */
};

#define MEASURE_TEXT_SIZE 64

/* All zeroes is samples, of which nothing more is known. */
struct measure {
	char name[MEASURE_TEXT_SIZE]; /* a mode's, or another producer's, as "alloc_space" */
	enum unit unit;
	uint64_t period_ns; /* with UNIT_PERIODS and a name; else 0 */
	char other_unit[MEASURE_TEXT_SIZE];
};

/* What a user can choose to count. */
enum mode {
	MODE_CPU,
	MODE_WALL,
	MODE_OFFCPU,
	MODE_GIL,
	MODE_FAULTS,
	MODES,
};

const char *mode_name(enum mode mode);
bool mode_parse(const char *name, enum mode *mode);

/* The period is left out of a measure that does not count time. */
struct measure mode_measure(enum mode mode, uint64_t period_ns);

/* The mode that records this measure, or MODES. */
enum mode measure_mode(const struct measure *measure);

/* From and to a type as pprof spells it. Samples of a mode's time are its type in nanoseconds. */
struct measure measure_of_type(const char *name, const char *unit);
struct measure measure_of_samples(const char *name, const char *unit, uint64_t period_ns);
const char *measure_type_name(const struct measure *measure);
const char *measure_unit_name(const struct measure *measure);

/* Whether the counts of one can be set against those of the other, given their periods. */
bool measures_alike(const struct measure *one, const struct measure *other);

/*
 * What follows a count: "samples", "faults" or "alloc_space/bytes". The title also says what was
 * sampled: "samples of cpu time". Both last to the end of the expression.
 */
#define measure_noun(measure) (measure_words(measure, false).text)
#define measure_title(measure) (measure_words(measure, true).text)

struct measure_words {
	char text[2 * MEASURE_TEXT_SIZE];
};

/* A count for people, with its unit if that is bytes. It too lasts to the end of the expression. */
#define measure_count_text(measure, count) (measure_count_words(measure, count).text)

struct measure_words measure_count_words(const struct measure *measure, uint64_t count);
struct measure_words measure_words(const struct measure *measure, bool in_full);
