#include "runtime/cpython/transport.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "target/proc.h"

/* uvloop's has no attributes. Among its first members is a libuv handle that points back at it. */
#define MEMBERS_SEARCHED 4

#define STREAM_DESCRIPTOR 184 /* io_watcher.fd in uv_stream_t, which libuv 1 keeps in place */

static uint64_t socket_inode(int pid, int descriptor)
{
	struct stat status;
	char name[32];
	bool found;
	int fd;

	snprintf(name, sizeof(name), "fd/%d", descriptor);
	fd = proc_open(pid, name, O_PATH);
	if (fd < 0)
		return 0;
	found = !fstat(fd, &status) && S_ISSOCK(status.st_mode);
	close(fd);
	return found ? status.st_ino : 0;
}

static int64_t uvloop_descriptor(const struct cpython_heap *heap, uint64_t transport)
{
	for (uint64_t at = 0; at < MEMBERS_SEARCHED; at++) {
		uint64_t handle = cpython_word(heap, transport + heap->layout.object_body + 8 * at);

		if (cpython_word(heap, handle) == transport)
			return (int32_t)cpython_word(heap, handle + STREAM_DESCRIPTOR);
	}
	return -1;
}

uint64_t transport_socket(const struct cpython_heap *heap, uint64_t transport)
{
	int64_t descriptor;

	if (cpython_type_is(heap, transport, "uvloop.loop.TCPTransport") ||
	    cpython_type_is(heap, transport, "uvloop.loop.UnixTransport"))
		descriptor = uvloop_descriptor(heap, transport);
	else if (!cpython_int(heap, cpython_attribute(heap, transport, "_sock_fd"), &descriptor))
		return 0;
	return descriptor < 0 ? 0 : socket_inode(heap->instance->process.pid, (int)descriptor);
}
