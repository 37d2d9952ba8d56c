/* Finds CPython's eval loop in its file. */
#pragma once

#include "runtime/runtime.h"

bool cpython_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS]);
