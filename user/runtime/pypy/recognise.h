/* Tells PyPy by its contents, and derives its layout from the file alone. */
#pragma once

#include "runtime/runtime.h"

bool pypy_recognise(const struct elf_file *file, struct interpreter *interpreter);
int pypy_check(const struct instance *instance, struct error *error);
