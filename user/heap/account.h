/* Splits the resident memory of a live process between its objects and all else. */
#pragma once

#include "heap/walk.h"
#include "model/heap_report.h"

int account_take(struct space *space, const struct heap_layout *layout,
		 const struct walk_totals *reached, struct memory_account *account);
