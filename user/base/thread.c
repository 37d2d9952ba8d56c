#include "base/thread.h"

#include <event2/event.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"

#define JOB_NICENESS 10

struct job {
	void (*work)(void *context);
	void (*done)(void *context);
	void *context;
	pthread_t thread;
	int finished_fd;
	struct event *finished;
};

static int thread_create(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
	sigset_t all, before;
	int code;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!code)
		pthread_setname_np(*thread, name);
	return -code;
}

pthread_t thread_start(const char *name, void *(*run)(void *context), void *context)
{
	pthread_t thread;
	int result = thread_create(&thread, name, run, context);

	if (result) {
		log_info("cannot start a thread: %s\nRaise the limit on tasks.", strerror(-result));
		exit(1);
	}
	return thread;
}

static void *job_run(void *context)
{
	struct job *job = context;

	/* On Linux these concern the calling thread alone. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + JOB_NICENESS);
	job->work(job->context);
	eventfd_write(job->finished_fd, 1);
	return NULL;
}

static void job_finished(int fd, short what, void *context)
{
	struct job *job = context;

	pthread_join(job->thread, NULL);
	if (job->done)
		job->done(job->context);
	event_free(job->finished);
	close(job->finished_fd);
	free(job);
}

struct job *job_start(struct event_base *loop, void (*work)(void *context),
		      void (*done)(void *context), void *context)
{
	struct job *job = xmalloc(sizeof(*job));

	*job = (struct job){ work, done, context, .finished_fd = eventfd(0, EFD_CLOEXEC) };
	if (job->finished_fd >= 0 && !thread_create(&job->thread, "pybpf-job", job_run, job)) {
		job->finished = event_new(loop, job->finished_fd, EV_READ, job_finished, job);
		event_add(job->finished, NULL);
		return job;
	}
	if (job->finished_fd >= 0)
		close(job->finished_fd);
	free(job);
	return NULL;
}

void job_finish(struct job *job)
{
	if (job)
		job_finished(job->finished_fd, EV_READ, job);
}

void job_abandon(struct job *job)
{
	event_free(job->finished);
	pthread_detach(job->thread);
}
