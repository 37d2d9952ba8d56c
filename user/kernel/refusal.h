/* Why the kernel refuses, in words that say what to do about it. */
#pragma once

#include "base/error.h"
#include "kernel/btf.h"

#define TOO_OLD_CAUSE "this kernel is too old, or was built without BPF"
#define TOO_OLD_REMEDY "pybpf needs Linux 5.10 or later, with CONFIG_BPF_SYSCALL=y."
#define LOCKDOWN_CAUSE "the kernel is locked down for confidentiality, which forbids BPF to read it"
#define LOCKDOWN_REMEDY                                                                            \
	"Boot with lockdown=integrity: sudo editor /etc/default/grub && sudo update-grub"

/* Fails if it is plain beforehand that loading would. */
int refusal_foresee(struct error *error);

/* Explains `err`, which came of trying to do `what`, and returns it. */
int refusal_explain(int err, const char *what, struct error *error);
int refusal_explain_perf(int err, struct error *error);
