#include "model/sample.h"

bool mode_includes(enum mode mode, enum mode own, enum wait_reason wait)
{
	if (mode == MODE_WALL)
		return own == MODE_CPU || own == MODE_OFFCPU;
	return mode == MODE_GIL ? wait == WAIT_GIL : mode == own;
}
