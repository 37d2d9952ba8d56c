/* The options that put the application's code first. */
#pragma once

#include <argp.h>

/* --my-code, --fold-libraries, --app and --library. Its input is a struct shape. */
extern const struct argp options_code;
