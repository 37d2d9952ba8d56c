/* Makes a compact unwind table from a file's .eh_frame. */
#pragma once

#include "binary/cfi.h"
#include "binary/image.h"

/* Fills in `rows`, in order of offset. False if the file is damaged, so that some are missing. */
bool unwind_rows(const struct image *image, row_list *rows);

/* The row that holds at an offset in the file. */
struct unwind_row unwind_find(const row_list *rows, uint32_t offset);

/* Fills in the UNWIND_BUCKETS() of one row or more, and returns the table's bucket_log. */
uint8_t unwind_index(const row_list *rows, struct unwind_bucket *buckets);
