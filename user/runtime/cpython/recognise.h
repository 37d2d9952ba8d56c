/* Knows a CPython by the contents of its file. */
#pragma once

#include "runtime/runtime.h"

bool cpython_recognise(const struct elf_file *file, struct interpreter *interpreter);
int cpython_check(const struct instance *instance, struct error *error);
