/* Tells how a file was compiled from the way that its functions begin. */
#pragma once

#include "binary/elf.h"

/* Whether it was built with -fno-omit-frame-pointer, to judge by its exported functions. */
bool elf_keeps_frame_pointers(const struct elf_file *file);
