#include "model/sample.h"

#include <string.h>

static const char *const mode_names[] = {
	[MODE_CPU] = "cpu",
	[MODE_WALL] = "wall",
	[MODE_OFFCPU] = "offcpu",
	[MODE_GIL] = "gil",
};

const char *mode_name(enum mode mode)
{
	return mode_names[mode];
}

bool mode_parse(const char *name, enum mode *mode)
{
	for (size_t i = 0; i < ARRAY_SIZE(mode_names); i++) {
		if (!strcmp(name, mode_names[i])) {
			*mode = i;
			return true;
		}
	}
	return false;
}

bool sample_in_mode(const struct sample *sample, enum mode mode)
{
	if (mode == MODE_GIL)
		return sample->wait == WAIT_GIL;
	return mode == MODE_WALL || (mode == MODE_CPU) == (sample->wait == WAIT_NONE);
}
