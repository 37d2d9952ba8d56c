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

/* Whether it reads, writes or connects the descriptor that is its first argument. */
static inline __attribute__((always_inline)) bool syscall_takes_file(long number)
{
	switch (number) {
	case __NR_read:
	case __NR_readv:
	case __NR_pread64:
	case __NR_write:
	case __NR_writev:
	case __NR_pwrite64:
	case __NR_sendfile:
	case __NR_accept:
	case __NR_accept4:
	case __NR_connect:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
		return true;
	}
	return false;
}
