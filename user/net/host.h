/* What kind of host a name or an address is. An IPv6 address has no brackets here. */
#pragma once

#include <stdbool.h>

/* "localhost", or an address in 127.0.0.0/8 or ::1. */
bool host_is_loopback(const char *host);
bool host_is_address(const char *host);
