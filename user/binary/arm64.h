/* Reads arm64 code. This is built, and tested, on any machine. */
#pragma once

#include "binary/cfi.h"
#include "binary/elf.h"

/* See arch_infer_rows(). */
void arm64_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows);

/*
 * Whether the file's compare-and-swap is, on this CPU, a loop of ldxr and stxr. A trap between the
 * two makes the store fail, so under a watchpoint that loop never ends.
 */
bool arm64_needs_exclusive_stores(const struct elf_file *file);
