/*
 * libcurl's functions, loaded when the agent first has a receiver.
 *
 * Debian's libcurl needs some thirty other libraries. Linked in the usual way, it would triple the
 * time that every command takes to start.
 */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(F)                                                                       \
	F(global_init) F(free) F(slist_append) F(slist_free_all)                                   \
	F(url) F(url_cleanup) F(url_get) F(url_set)                                                \
	F(easy_init) F(easy_cleanup) F(easy_setopt) F(easy_getinfo) F(easy_header)                 \
	F(easy_strerror)                                                                           \
	F(multi_init) F(multi_cleanup) F(multi_add_handle) F(multi_remove_handle)                  \
	F(multi_perform) F(multi_poll) F(multi_info_read)
/* clang-format on */

#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);

/* libcurl.easy_init() is curl_easy_init(), and so on. */
extern struct libcurl {
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
} libcurl;

/* Only the main thread may call it. Once it has succeeded, it does nothing. */
int libcurl_load(struct error *error);
