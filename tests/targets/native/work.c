/* Native code of several awkward kinds. Each function returns after a millisecond or so. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef NAME
#define NAME work
#endif

#define TURNS 1000000
#define KEPT __attribute__((noinline, noclone))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inlined_loop(void)
{
	for (int turn = 0; turn < TURNS; turn++) /* the inlined line */
		sink += turn;
}

static KEPT void hidden_leaf(void)
{
	inlined_loop(); /* the calling line */
}

KEPT void NAME(void)
{
	hidden_leaf();
	sink++;
}

static void handler(int number)
{
	hidden_leaf();
	sink++;
}

/* The handler runs on a stack of its own. */
void in_signal(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	sink++;
}

void in_vdso(void)
{
	struct timespec now;

	for (int turn = 0; turn < TURNS / 50; turn++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The callee does so little that much of the time goes to the stub. */
KEPT void tiny(void)
{
	__asm__ volatile("");
}

void through_plt(void)
{
	for (int turn = 0; turn < TURNS; turn++)
		tiny();
}

/* With both, GCC finds the caller's frame through a saved pointer. */
void realigned(int size)
{
	volatile char aligned[64] __attribute__((aligned(64))), varying[size + 1];

	aligned[0] = varying[0] = 1;
	hidden_leaf();
	sink += aligned[0] + varying[0];
}

static void *pool_worker(void *unused)
{
	for (;;)
		hidden_leaf();
}

void start_pool(void)
{
	static pthread_t thread;

	if (!thread)
		pthread_create(&thread, NULL, pool_worker, NULL);
	hidden_leaf();
}

/* Each is a frame whose links are wrong while it spins. They need frame pointers. */
static KEPT void spoil(int word, int with_itself)
{
	void *volatile *frame = __builtin_frame_address(0);
	void *saved = frame[word];

	frame[word] = with_itself ? (void *)frame : (void *)0x4141414141;
	hidden_leaf();
	frame[word] = saved;
}

void frame_loop(void)
{
	spoil(0, 1);
	sink++;
}

void wild_return(void)
{
	spoil(1, 0);
	sink++;
}
