#include "source/waits/peer.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"

/* A name in the abstract namespace starts with a NUL, which ss(8) shows as "@". */
static char *path_text(const struct raw_peer *peer)
{
	size_t size = MIN(peer->header.size, sizeof(peer->address));
	char path[sizeof(peer->address)];

	memcpy(path, peer->address, sizeof(path));
	path[0] = path[0] ?: '@';
	return size ? text_printable_bytes(path, strnlen(path, size)) : NULL;
}

char *peer_text(const struct raw_peer *peer)
{
	unsigned int port = ntohs(peer->header.port);
	char host[INET6_ADDRSTRLEN];
	struct in6_addr wide;

	memcpy(&wide, peer->address, sizeof(wide));
	switch (peer->header.family) {
	case AF_UNIX:
		return path_text(peer);
	case AF_INET:
		return xasprintf("%s:%u", inet_ntop(AF_INET, &wide, host, sizeof(host)), port);
	case AF_INET6:
		if (IN6_IS_ADDR_V4MAPPED(&wide))
			return xasprintf("%s:%u",
					 inet_ntop(AF_INET, &wide.s6_addr32[3], host, sizeof(host)),
					 port);
		return xasprintf("[%s]:%u", inet_ntop(AF_INET6, &wide, host, sizeof(host)), port);
	}
	return NULL;
}

char *peer_of_sample(const struct raw_sample *raw)
{
	struct raw_peer peer = { 0 };
	uint32_t at = raw->length;
	size_t filled = 0;

	while (at && WORD_TAG(raw->words[at - 1]) == WORD_DETAIL)
		at--;
	for (; at < raw->length && filled < sizeof(peer); at++) {
		if (WORD_VALUE(raw->words[at]) >> DETAIL_BITS != DETAIL_PEER)
			continue;
		memcpy((char *)&peer + filled, &raw->words[at], PEER_PIECE);
		filled += PEER_PIECE;
	}
	return peer_text(&peer);
}
