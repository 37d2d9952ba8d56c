/*
 * Publishes each thread's span as OpenTelemetry's proposal 4947 lays down. With -DPADDING=N its
 * thread-local storage is too large for the room that the loader keeps beside the thread pointer.
 */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef PADDING
#define PADDING 8
#endif

struct record {
	uint8_t trace_id[16], span_id[8];
	uint8_t valid, trace_flags;
	uint16_t attributes_size;
};

__thread char padding[PADDING] = { 1 };
__thread struct record *otel_thread_ctx_v1;

static __thread struct record own;

__attribute__((constructor)) static void publish_process_context(void)
{
	int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, 4096) ||
	    mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		_exit(1);
	close(fd);
}

void span_enter(const uint8_t *trace_id, const uint8_t *span_id)
{
	/* In Debian 12's glibc, a thread's first use of a descriptor spoils vector registers. */
	own.valid = 0;
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(own.trace_id, trace_id, sizeof(own.trace_id));
	memcpy(own.span_id, span_id, sizeof(own.span_id));
	atomic_signal_fence(memory_order_seq_cst);
	own.valid = 1;
	otel_thread_ctx_v1 = &own;
}

/* The ids stay where they are, so a reader must mind the flag. */
void span_leave(void)
{
	own.valid = 0;
}
