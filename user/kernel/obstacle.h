/*
 * What stands behind an EPERM. The kernel gives the same errno for a missing capability, a sysctl,
 * a seccomp filter and a security module, and each has another remedy.
 *
 * These give the cause, which can follow a colon, and after a newline the remedy.
 */
#pragma once

#include "base/error.h"

struct error obstacle_to_bpf(void);
struct error obstacle_to_perf(void);

/* `err` came of looking into another process or opening its files. */
struct error obstacle_to_reading(int err);

/* Whether a seccomp filter answers in the kernel's place. `call` is SYS_bpf or the like. */
bool seccomp_refuses(long call);
struct error obstacle_of_seccomp(const char *call);

/* Whether our capabilities are those of a user namespace, which do not count for BPF. */
bool in_user_namespace(void);
