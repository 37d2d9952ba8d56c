#include "binary/key.h"

#include <errno.h>
#include <sys/stat.h>

int binary_key_read(const struct key_source *source, int fd, struct binary_key *key)
{
	struct stat status;

	if (source && source->read)
		return source->read(source->context, fd, key);
	if (fstat(fd, &status))
		return -errno;
	*key = (struct binary_key){ .size = status.st_size,
				    .inode = status.st_ino,
				    .device = status.st_dev,
				    .modified = status.st_mtime };
	return 0;
}

bool binary_key_is_alike(const struct binary_key *key, const struct binary_key *other)
{
	return key->size == other->size && key->modified == other->modified;
}
