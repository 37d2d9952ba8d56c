/*
 * Writes the self-contained page. All that comes from a profile goes in as base64, so none of it
 * can be taken for markup.
 */
#include <string.h>

#include "base/gzip.h"
#include "web/payload.h"

#define PLACEHOLDER "@PAYLOAD@"

/* Browsers hold the JSON in one string, and refuse one of 512 MiB. */
#define PAYLOAD_BYTES_MAX (500 << 20)

/* See mk/web.mk. */
static const unsigned char page[] = {
#include <page.html.inc>
};

static void write_base64(const uint8_t *bytes, size_t size, FILE *out)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < size; at += 3) {
		size_t present = MIN(size - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < present; i++)
			group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			putc_unlocked(i <= present ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

static int html_write(const struct profile *profile, const struct format_options *options,
		      FILE *out, struct error *error)
{
	const unsigned char *gap = memmem(page, sizeof(page), PLACEHOLDER, strlen(PLACEHOLDER));
	const unsigned char *rest = gap + strlen(PLACEHOLDER);
	size_t size = 0, compressed_size;
	char *json = NULL;
	FILE *stream = open_memstream(&json, &size);
	void *compressed;

	if (!stream)
		return error_set(error, -ENOMEM, "cannot make the page: %m");
	payload_write(profile, options, stream);
	if (fclose(stream) || size > PAYLOAD_BYTES_MAX) {
		free(json);
		return error_set(error, -EFBIG,
				 "the profile is too large for a browser\n"
				 "Save it with -f pprof, then narrow it with pybpf report.");
	}
	compressed = gzip_compress(json, size, &compressed_size);
	fwrite(page, 1, gap - page, out);
	write_base64(compressed, compressed_size, out);
	fwrite(rest, 1, page + sizeof(page) - rest, out);
	free(compressed);
	free(json);
	return 0;
}

const struct format_ops format_html = {
	.name = "html",
	.extensions = { ".html", ".htm" },
	.timeline = true,
	.compares = true,
	.write = html_write,
};
