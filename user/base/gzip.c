#include "base/gzip.h"

#include <errno.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16)

/* Speed counts for more than the last few percent. */
#define GZIP_LEVEL 3

/* Past this, a file is measured before memory is found for it. */
#define ON_TRUST_MAX (32 << 20)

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

/* `cat a.gz b.gz` is a gzip file too. */
static int inflate_members(z_stream *stream)
{
	int status = inflate(stream, Z_NO_FLUSH);

	if (status == Z_STREAM_END && gzip_recognise(stream->next_in, stream->avail_in))
		return inflateReset(stream);
	return status;
}

/* How much more the stream holds, counted until it is over `limit`, in constant memory. */
static size_t measure_rest(z_stream *stream, size_t limit)
{
	Bytef scratch[1 << 16];
	size_t size = 0;
	z_stream copy;
	int status = inflateCopy(&copy, stream);

	while (status == Z_OK && size <= limit) {
		copy.next_out = scratch;
		copy.avail_out = sizeof(scratch);
		status = inflate_members(&copy);
		size += sizeof(scratch) - copy.avail_out;
	}
	inflateEnd(&copy);
	return size;
}

int gzip_expand(const void *bytes, size_t size, size_t limit, char **plain, size_t *plain_size)
{
	z_stream stream = { .next_in = bytes, .avail_in = size, .zalloc = allocate };
	size_t used = 0, capacity = 0;
	char *out = NULL;
	int status = Z_OK;

	inflateInit2(&stream, GZIP_WINDOW);
	do {
		if (used == capacity && used >= ON_TRUST_MAX) {
			capacity = used + measure_rest(&stream, limit - used) + 1;
			if (capacity > limit + 1) {
				used = capacity;
				break;
			}
		} else if (used == capacity) {
			capacity = MIN(MAX(2 * capacity, 4 * size + 4096), ON_TRUST_MAX);
		}
		out = xreallocarray(out, capacity + 1, 1);
		stream.next_out = (Bytef *)out + used;
		stream.avail_out = capacity - used;
		status = inflate_members(&stream);
		used = capacity - stream.avail_out;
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
