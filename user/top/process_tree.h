/* The upper pane as a tree. */
#pragma once

#include "top/pane.h"

/* Moves each of the rows from `first` on under its parent's. Siblings keep their order. */
void process_tree_arrange(struct pane *pane, size_t first);
