/* Turns a symbol back into the name that its author wrote, in C++, Rust or Cython. */
#pragma once

#include "base/util.h"

/*
 * For free(), and not yet printable. It has no parameters, version or suffix such as ".cold".
 * `library` is the name of the file, which helps with Cython. *wrapper is set for the function
 * that Cython puts in front of another of the same name, to unpack its arguments.
 */
char *demangle(const char *symbol, const char *library, bool *wrapper);
