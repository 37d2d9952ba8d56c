/* Reads the route table of Django, Flask, Starlette, FastAPI or aiohttp out of the heap. */
#pragma once

#include "runtime/runtime.h"

/* `application` may be middleware around the one that has the routes, or 0. */
void cpython_routes(const struct instance *instance, uint64_t application, name_list *routes);

/* "^users/(?P<pk>[^/.]+)/$" as "users/<pk>/", for free(); NULL if it is more than such groups. */
char *route_of_regex(const char *regex);
