/* The command line of pybpf top. */
#pragma once

#include <argp.h>

#include "aggregate/shape.h"
#include "session/session.h"
#include "top/pane.h"

struct top_settings {
	struct session_options session;
	uint64_t interval_ns;
	uint64_t duration_ns; /* 0 for no end */
	uint64_t iterations, rows;
	const struct column *sort;
	struct shape shape;
	bool by_line, threads, tree;
	bool batch, json;
};

/* Its input is a struct top_settings, all zeroes. */
extern const struct argp top_argp;
