/* What can be said about a process from /proc alone, without BPF: for ps and doctor. */
#pragma once

#include "discover/discovery.h"

enum verdict {
	VERDICT_READABLE,
	VERDICT_GONE,
	VERDICT_NOT_PYTHON,
	VERDICT_ZOMBIE,
	VERDICT_FORBIDDEN,
	VERDICT_REFUSED, /* a Python that pybpf cannot read */
};

struct survey {
	enum verdict verdict;

	/* It has a `problem` unless it is readable, and no runtime where that could not be seen. */
	struct process process;
	unsigned int threads;
	uint64_t resident_bytes;
	bool named_like_python; /* the only clue to a zombie, or to what we may not look into */
};

void survey_take(struct discovery *discovery, int pid, struct survey *survey);
void survey_release(struct survey *survey);
