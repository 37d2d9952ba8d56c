#include "base/user.h"

#include <unistd.h>

#include "base/text.h"

static bool id_from(const char *variable, uint32_t *id)
{
	const char *text = getenv(variable);
	uint64_t number;

	if (!text || !text_to_number(text, 0, UINT32_MAX - 1, &number))
		return false;
	*id = number;
	return true;
}

bool user_behind_sudo(uid_t *uid, gid_t *gid)
{
	return !geteuid() && id_from("SUDO_UID", uid) && id_from("SUDO_GID", gid);
}

bool user_wants_colour(void)
{
	const char *no_color = getenv("NO_COLOR");

	return !no_color || !*no_color;
}

bool stream_takes_colour(FILE *stream)
{
	return stream && isatty(fileno(stream)) && user_wants_colour();
}
