/* Reads what top shows of each thread: from /proc, a snapshot, and the latest samples. */
#pragma once

#include "session/session.h"
#include "top/threads.h"

/* Set the first two, and leave the rest zero. */
struct thread_reader {
	struct session *session;
	const struct history *history;

	struct snapshot *snapshot;
	bool failed; /* the last snapshot did */
};

/* A threads_read_fn. */
void thread_reader_read(void *reader, thread_row_list *rows);

void thread_reader_forget(struct thread_reader *reader, const struct process *process);
void thread_reader_release(struct thread_reader *reader);
