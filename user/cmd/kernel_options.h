/* --btf, for every command that loads programs. */
#pragma once

#include <argp.h>

/* It takes no input. */
extern const struct argp options_kernel;
