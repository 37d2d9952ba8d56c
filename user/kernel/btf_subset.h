/*
 * libbpf reads all of the kernel's types for each object that it loads, and searches them all for
 * each type that it relocates. The few hundred that our programs name do as well, in far less time.
 */
#pragma once

/*
 * A descriptor of a raw BTF with those types of the one at `path`, or a negative errno. It also
 * gives the id that the function of the task iterator has in the whole, if there is one.
 */
int btf_subset_open(const char *path, int *task_iterator);
