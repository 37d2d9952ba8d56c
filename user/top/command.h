/* Command lines for a narrow column. */
#pragma once

#include "top/process_list.h"

/* Without the interpreter, its options and any directories: "gunicorn -w 4 shop:app". For free().
 */
char *command_shorten(const char *command_line);

/* "spawn" and the like, for a `python -c` that multiprocessing wrote; or else NULL. */
const char *command_role(const char *command_line);

/*
 * The row's title for `cells`, for free(). `more` stands for what is left out. What tells it from
 * the list's other commands always stays; then comes its application, and then whole options.
 */
char *command_fit(const struct process_list *list, const struct process_row *row, int cells,
		  const char *more);
