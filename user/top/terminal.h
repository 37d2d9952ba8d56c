/* Taking over the terminal, writing text from a target on it, and always giving it back. */
#pragma once

#include "base/util.h"

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_WARM,
	STYLE_HOT,
	STYLE_ACCENT,
	STYLE_HEADER,
	STYLE_SORTED,
	STYLE_CURSOR,
	STYLE_CURSOR_IDLE, /* in the pane that the keys do not go to */
	STYLE_ALERT,
};

/* Whether $TERM is a known terminal that can move its cursor. It changes nothing. */
bool terminal_is_capable(void);

/* Until terminal_close(), even exit() or a fatal signal leaves the terminal as it was found. */
bool terminal_open(void);
void terminal_close(void);

/* Adopts the window's new size. */
void terminal_resize(void);

/* Whether the locale has the characters that draw lines and bars. */
bool terminal_has_unicode(void);

/* Writes along one line of the screen. Whatever falls outside its bounds is left out. */
struct pen {
	int y, x, end;
	int skip;	  /* cells to pass over first, for scrolling sideways */
	enum style style; /* unless plain, it overrides that of the text */
};

void pen_write(struct pen *pen, enum style style, const char *text);
void pen_print(struct pen *pen, enum style style, const char *format, ...) PRINTF(3);

/* Writes spaces up to the column `x`. */
void pen_pad(struct pen *pen, enum style style, int x);

/* How many cells pen_write() would fill. */
int text_cells(const char *text);

/* The longest end of `text` that fits in `cells`. */
const char *text_tail(const char *text, int cells);
