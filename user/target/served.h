/* The application that a server's or a task queue's command line tells it to run. */
#pragma once

#include "base/util.h"

/*
 * Its top package, as "shop" for `gunicorn shop.wsgi:app`, for free(); or NULL. `name` is the
 * process's script or program, and `arguments` are separated by NULs.
 */
char *served_package(const char *name, const char *arguments, size_t size);

/* The same for a worker that multiprocessing has spawned, from its parent's command line. */
char *served_package_of_spawned(int pid, const char *arguments, size_t size);
