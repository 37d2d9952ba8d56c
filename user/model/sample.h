/* What a thread was doing: all that the stages after resolve/ see of it. */
#pragma once

#include "model/process.h"
#include "model/wait.h"

/* Which of a thread's time is counted. */
enum mode {
	MODE_CPU,
	MODE_WALL,
	MODE_OFFCPU,
	MODE_GIL,
};

/* Leaf first. */
struct stack {
	struct frame **frames;
	size_t depth;
};

/* All that it points to is only lent, for the length of the call that hands it over. */
struct sample {
	uint64_t time_ns; /* CLOCK_MONOTONIC, at the end of the time that it stands for */
	uint64_t count;	  /* in periods of 1/rate seconds */
	struct stack stack;
	struct labels *labels;
	struct process *process; /* NULL when read from a file */
	int tid;

	/* These three are not read back from a file. */
	enum wait_reason wait; /* if there is one, the leaf is its marker */
	bool collecting;       /* it was running the collector */
	bool holds_gil;
};

bool sample_in_mode(const struct sample *sample, enum mode mode);

const char *mode_name(enum mode mode);
bool mode_parse(const char *name, enum mode *mode);
