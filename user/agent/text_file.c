#include "agent/text_file.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* A reload runs beside the sampler, so a FIFO with no writer must not make it wait. */
static ssize_t read_whole(const char *path, char *bytes, size_t room)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	ssize_t size = 0, some;

	if (fd < 0)
		return -errno;
	fcntl(fd, F_SETFL, 0);
	while ((some = read(fd, bytes + size, room - size)) > 0)
		size += some;
	size = some < 0 ? -errno : size;
	close(fd);
	return size;
}

int text_file_open(struct text_file *file, const char *path, struct error *error)
{
	char *bytes = xcalloc(TEXT_FILE_MAX + 2, 1);
	ssize_t size = read_whole(path, bytes, TEXT_FILE_MAX + 1);
	size_t length = size;
	char *decoded;

	*file = (struct text_file){ bytes, bytes, 0 };
	if (size < 0)
		return error_set(error, size, "cannot read %s: %m\nCheck its path and its mode.",
				 path);
	if (size > TEXT_FILE_MAX)
		return error_set(error, -EFBIG,
				 "%s is over %d bytes\nCheck that it is the right file.", path,
				 TEXT_FILE_MAX);
	decoded = text_from_utf16(bytes, size, &length);
	if (decoded || errno) {
		text_file_close(file);
		file->text = file->rest = decoded;
	}
	if (!file->text || strlen(file->text) != length)
		return error_set(error, -EINVAL, "%s is not text\nSave it as UTF-8.", path);
	return 0;
}

char *text_file_line(struct text_file *file)
{
	char *line = file->rest, *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	file->rest = end + (text_starts_with(end, "\r\n") ? 2 : !!*end);
	file->number++;
	*end = '\0';
	return text_trim(line);
}

void text_file_close(struct text_file *file)
{
	if (file->text)
		explicit_bzero(file->text, malloc_usable_size(file->text));
	free(file->text);
	*file = (struct text_file){ 0 };
}
