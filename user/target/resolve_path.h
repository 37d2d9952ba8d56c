/* Looks a path up inside a root, one name at a time. */
#pragma once

/*
 * Does what openat2() does with O_PATH and RESOLVE_IN_ROOT, and returns a descriptor or a negative
 * errno. Seccomp cannot see that call's flags, so systemd's sandbox refuses it altogether.
 */
int resolve_in_root(int root, const char *path);
