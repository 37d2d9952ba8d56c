/* Tells PyPy by its contents, and derives its layout from the file alone. */
#pragma once

#include "runtime/runtime.h"

bool pypy_recognise(const struct elf_file *file, struct interpreter *interpreter);
bool pypy_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS]);
int pypy_check(const struct instance *instance, struct error *error);
