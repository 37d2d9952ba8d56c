/*
 * Says where some parts of a stripped PyPy have their machine code.
 *
 * For its own crash reports, PyPy has a record of a file, a function and a line for each place at
 * which an exception may pass, and the code there takes the record's address. Records and code both
 * lie in the order of the files.
 */
#pragma once

#include "runtime/pypy/scan.h"

enum pypy_part {
	PART_COMPILER,
	PART_COLLECTOR,
	PART_EVAL, /* the function that runs each interpreted frame */
	PARTS,
};

struct code_ranges {
	struct section records[PARTS], code[PARTS];
};

/* Finds the records, in a zeroed struct. */
void code_ranges_find(struct code_ranges *ranges, const struct elf_file *file);

/* Tells of an instruction that takes the address `target`. */
void code_ranges_note(struct code_ranges *ranges, uint64_t instruction, uint64_t target);

/* Widens the code to whole functions, and empties what a linker has not kept together. */
void code_ranges_finish(struct code_ranges *ranges, const struct elf_file *file);
