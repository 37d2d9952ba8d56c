/* Families of system calls, of which not every architecture has the older members. */
#pragma once

#include <asm/unistd.h>
#include <stdbool.h>

#ifdef __NR_select
#define IS_OLD_SYSCALL(number, name) ((number) == __NR_##name)
#else
#define IS_OLD_SYSCALL(number, name) false
#endif

static inline __attribute__((always_inline)) bool syscall_is_epoll(long number)
{
	return IS_OLD_SYSCALL(number, epoll_wait) || number == __NR_epoll_pwait ||
	       number == __NR_epoll_pwait2;
}

static inline __attribute__((always_inline)) bool syscall_is_poll(long number)
{
	return IS_OLD_SYSCALL(number, poll) || number == __NR_ppoll;
}

static inline __attribute__((always_inline)) bool syscall_is_select(long number)
{
	return IS_OLD_SYSCALL(number, select) || number == __NR_pselect6;
}
