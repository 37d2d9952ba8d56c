#include "base/gzip.h"

#include <errno.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)

/* Speed counts for more than the last few percent. */
#define GZIP_LEVEL 3

static void *allocate(void *context, unsigned int count, unsigned int size)
{
	return xreallocarray(NULL, count, size);
}

void *gzip_compress(const void *bytes, size_t size, size_t *compressed_size)
{
	z_stream stream = { .next_in = bytes, .avail_in = size, .zalloc = allocate };
	void *compressed;

	/* With memory that cannot fail and room for the worst case, neither call can. */
	deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY);
	stream.avail_out = deflateBound(&stream, size);
	stream.next_out = compressed = xmalloc(stream.avail_out);
	deflate(&stream, Z_FINISH);
	*compressed_size = stream.total_out;
	deflateEnd(&stream);
	return compressed;
}

bool gzip_recognise(const void *bytes, size_t size)
{
	return size >= 2 && !memcmp(bytes, "\x1f\x8b", 2);
}

int gzip_expand(const void *bytes, size_t size, size_t limit, char **plain, size_t *plain_size)
{
	z_stream stream = { .next_in = bytes, .avail_in = size, .zalloc = allocate };
	size_t used = 0, capacity = 0;
	char *out = NULL;
	int status;

	inflateInit2(&stream, GZIP_WINDOW);
	do {
		if (used == capacity) {
			capacity = MIN(MAX(2 * capacity, 4 * size + 4096), limit + 1);
			out = xreallocarray(out, capacity + 1, 1);
		}
		stream.next_out = (Bytef *)out + used;
		stream.avail_out = capacity - used;
		status = inflate(&stream, Z_NO_FLUSH);
		used = capacity - stream.avail_out;
		/* `cat a.gz b.gz` is a gzip file too. */
		if (status == Z_STREAM_END && gzip_recognise(stream.next_in, stream.avail_in))
			status = inflateReset(&stream);
	} while (status == Z_OK && used <= limit);
	inflateEnd(&stream);

	if (used > limit || status != Z_STREAM_END) {
		free(out);
		return used > limit ? -EFBIG : status == Z_BUF_ERROR ? -ENODATA : -EBADMSG;
	}
	out[used] = '\0';
	*plain = out;
	*plain_size = used;
	return 0;
}
