/* Small text files that people edit, read the same whichever editor saved them. */
#pragma once

#include "base/error.h"

#define TEXT_FILE_MAX 65536

struct text_file {
	char *text, *rest;
	int number; /* of the line last returned */
};

/* It may be UTF-8 or UTF-16. */
int text_file_open(struct text_file *file, const char *path, struct error *error);

/* The next line with no space around it, or NULL. A line ends in LF, CRLF or CR. */
char *text_file_line(struct text_file *file);

/* Wipes the text, which may be a secret. */
void text_file_close(struct text_file *file);
