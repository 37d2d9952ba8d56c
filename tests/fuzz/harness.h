/* What the fuzzers share. Each covers a family of parsers, and an input's first byte picks one. */
#pragma once

#include "base/error.h"
#include "binary/cursor.h"
#include "model/sample.h"

/* libFuzzer's interface, for which it has no header in C. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

#define FUZZ_REJECT (-1) /* keeps an input out of the corpus */

struct parser {
	char key;
	void (*run)(struct cursor input);
};

#define fuzz_one_of(parsers, data, size) fuzz_dispatch(parsers, ARRAY_SIZE(parsers), data, size)

int fuzz_dispatch(const struct parser *parsers, size_t count, const uint8_t *data, size_t size);

/* Keeps the product's own messages out of libFuzzer's. */
void fuzz_silence(void);

static inline size_t fuzz_size(struct cursor input)
{
	return input.end - input.at;
}

/* Up to the next newline, for free(). */
char *fuzz_line(struct cursor *input);

/* A file that holds the input, until the next call. It is not to be closed. */
int fuzz_file(struct cursor input);

/* A broken promise is a finding, as a crash is. */
#define expect(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

void fuzz_fail(const char *file, int line, const char *condition) __attribute__((noreturn));

/* NULL is allowed. */
void expect_printable(const char *text);
void expect_printable_frame(const struct frame *frame);
void expect_printable_stack(const struct stack *stack);
void expect_printable_labels(const struct labels *labels);
