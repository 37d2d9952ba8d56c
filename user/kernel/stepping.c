#include "kernel/stepping.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct trial {
	int event;
	_Atomic bool stored;
};

static uint64_t traps_of(int event)
{
	uint64_t count = 0;

	return read(event, &count, sizeof(count)) == sizeof(count) ? count : 0;
}

static void *disable_if_looping(void *argument)
{
	struct trial *trial = argument;

	while (!trial->stored && traps_of(trial->event) <= 1)
		usleep(1000);
	ioctl(trial->event, PERF_EVENT_IOC_DISABLE, 0);
	return NULL;
}

bool watchpoint_is_stepped_over(int event, volatile int *watched)
{
	struct trial trial = { event, false };
	pthread_t watchdog;

	if (pthread_create(&watchdog, NULL, disable_if_looping, &trial))
		return false;
	*watched = 0;
	trial.stored = true;
	pthread_join(watchdog, NULL);
	return traps_of(event) <= 1;
}
