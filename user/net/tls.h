/* The files that a TLS client needs. */
#pragma once

#include "base/error.h"

/* Any may be NULL. Without `authorities`, the system's are trusted. */
struct tls_files {
	const char *authorities, *certificate, *key;
};

/* libcurl reads them only as it connects, which is too late to refuse a config. */
int tls_files_check(const struct tls_files *files, struct error *error);

/* The file of the authorities that this host trusts, or NULL. */
const char *tls_system_authorities(void);
