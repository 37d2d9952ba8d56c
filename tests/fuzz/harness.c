#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

int fuzz_dispatch(const struct parser *parsers, size_t count, const uint8_t *data, size_t size)
{
	fuzz_silence();
	for (size_t i = 0; size && i < count; i++) {
		if (parsers[i].key == (char)data[0]) {
			parsers[i].run((struct cursor){ data + 1, data + size, false });
			return 0;
		}
	}
	return FUZZ_REJECT;
}

static void discard(void *context, const char *message)
{
}

void fuzz_silence(void)
{
	log_redirect(discard, NULL);
}

char *fuzz_line(struct cursor *input)
{
	const uint8_t *newline = memchr(input->at, '\n', fuzz_size(*input));
	char *line = xstrndup((const char *)input->at, (newline ?: input->end) - input->at);

	input->at = newline ? newline + 1 : input->end;
	return line;
}

int fuzz_file(struct cursor input)
{
	static int fd = -1;
	ssize_t size = fuzz_size(input);

	if (fd < 0)
		fd = memfd_create("input", MFD_CLOEXEC);
	expect(pwrite(fd, input.at, size, 0) == size && !ftruncate(fd, size));
	return fd;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
	abort();
}

void expect_printable(const char *text)
{
	char *printable = text ? text_printable(text) : NULL;

	expect(!text || !strcmp(printable, text));
	free(printable);
}

void expect_printable_frame(const struct frame *frame)
{
	expect(frame->name && frame->kind <= FRAME_MARKER);
	expect_printable(frame->name);
	expect_printable(frame->short_name);
	expect_printable(frame->file);
	expect_printable(frame->path);
	expect_printable(frame->build_id);
}

void expect_printable_stack(const struct stack *stack)
{
	for (size_t at = 0; at < stack->depth; at++)
		expect_printable_frame(stack->frames[at]);
}

void expect_printable_labels(const struct labels *labels)
{
	vec_for_each(&labels->list, label) {
		expect_printable(label->key);
		expect_printable(label->text);
	}
}
