/* Reads arm64 code that has no call frame information. It is built, and tested, on any machine. */
#pragma once

#include "binary/cfi.h"

void arm64_infer_rows(const uint8_t *code, uint32_t size, uint32_t offset, row_list *rows);
