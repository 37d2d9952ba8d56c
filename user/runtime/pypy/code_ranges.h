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

struct landmarks {
	struct section records[PARTS], code[PARTS];
};

/* Finds the records, in a zeroed struct. */
void landmarks_find(struct landmarks *landmarks, const struct elf_file *file);

/* Tells of an instruction that takes the address `target`. */
void landmarks_note(struct landmarks *landmarks, uint64_t instruction, uint64_t target);

/* Widens the code to whole functions, and empties what a linker has not kept together. */
void landmarks_settle(struct landmarks *landmarks, const struct elf_file *file);
