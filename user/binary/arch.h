/* What reading a file of code needs to know about the machine. */
#pragma once

#include "binary/cfi.h"

/* Registers, by their numbers in DWARF. */
#if defined(__x86_64__)
#define DWARF_FP 6
#define DWARF_SP 7
#define DWARF_BASE 3
#elif defined(__aarch64__)
#define DWARF_FP 29
#define DWARF_SP 31
#define DWARF_BASE 19
#endif

/* Appends rows for a function that has no call frame information, from a look at its code. */
void arch_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows);

/* Finds the span of the code that a function branches to outside itself: its ".cold" part. */
bool arch_cold_part(const uint8_t *code, uint32_t size, uint64_t address, uint64_t text_start,
		    uint64_t text_end, uint64_t span[2]);
