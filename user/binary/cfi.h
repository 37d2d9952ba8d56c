/*
 * Runs the call frame instructions of one function, and keeps what the unwinder needs of them.
 *
 * libdw can do this, but only from the top for each address asked about. Samples are cut short
 * until a library's table is there, so it is worth making in a single pass.
 */
#pragma once

#include "base/vec.h"
#include "binary/cursor.h"
#include "bpf/abi/native.h"

typedef VEC(struct unwind_row) row_list;

struct cfi_function {
	uint32_t offset, size; /* of its code in the file */
	struct cursor common, own;
	uint64_t code_factor, data_factor, return_register;
	bool signal;
};

/* Appends a row, unless the one before says the same. Offsets must not go down. */
void rows_append(row_list *rows, struct unwind_row row);

/* Appends the function's rows, and one of RULE_NONE at its end. False if it is malformed. */
bool cfi_run(const struct cfi_function *function, row_list *rows);
