/* The other end of a socket, as text: "127.0.0.1:5432", "[::1]:6379" or a path. */
#pragma once

#include "base/util.h"
#include "bpf/abi.h"

/* Printable and for free(), or NULL. */
char *peer_text(const struct raw_peer *peer);

/* The same, of the details at the end of a sample. */
char *peer_of_sample(const struct raw_sample *raw);
