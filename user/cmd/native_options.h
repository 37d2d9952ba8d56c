/* --native, --kernel and their kin, as a child for an argp parser. */
#pragma once

#include <argp.h>

/* Its input is a struct native_options. */
extern const struct argp options_native;
