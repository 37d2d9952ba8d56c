/* A library that does its work in threads of its own. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#define WORKERS 2

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void *work(void *milliseconds)
{
	pthread_setname_np(pthread_self(), NAME);
	while (cpu_seconds() < (long)milliseconds / 1e3)
		for (volatile int turn = 0; turn < 20000; turn++)
			;
	return NULL;
}

/* Each worker takes this much CPU time. */
void work_and_join(long milliseconds)
{
	pthread_t threads[WORKERS];

	for (int at = 0; at < WORKERS; at++)
		pthread_create(&threads[at], NULL, work, (void *)milliseconds);
	for (int at = 0; at < WORKERS; at++)
		pthread_join(threads[at], NULL);
}

void work_alone(long milliseconds)
{
	pthread_t thread;

	pthread_create(&thread, NULL, work, (void *)milliseconds);
	pthread_detach(thread);
}
