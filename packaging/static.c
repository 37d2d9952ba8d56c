/* Linked into the static binary only, to keep it from loading any of the host's libraries. */
#include <nss.h>
#include <stddef.h>

/*
 * glibc has the service "files" built in. For any other in nsswitch.conf it would load a module,
 * and with that a second, different glibc.
 */
static void __attribute__((constructor)) look_names_up_in_files(void)
{
	static const char *const databases[] = {
		"passwd", "group", "initgroups", "hosts", "services", "protocols",
	};

	for (size_t i = 0; i < sizeof(databases) / sizeof(*databases); i++)
		__nss_configure_lookup(databases[i], "files");
}
