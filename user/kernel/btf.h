/* Where the layout of the kernel's types comes from: the kernel itself, or the file of --btf. */
#pragma once

#include "base/error.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

struct bpf_object_open_opts;

/* A process runs on one kernel, so this holds for all that it loads. */
void btf_use_file(const char *path);
const char *btf_path(void);

/* Without it there are no iterators, and no helpers that deal in typed pointers. */
bool btf_is_built_in(void);

/* Fails unless there are types to go by. */
int btf_check(struct error *error);

/* What every skeleton is to be opened with. */
const struct bpf_object_open_opts *btf_open_options(void);

/* Whether a type that our programs name, or a member of one, has this name in this kernel. */
bool btf_has_name(const char *name);
