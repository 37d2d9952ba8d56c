/* The interactive face of top: what it draws, and what its keys do. */
#pragma once

#include "top/top.h"

/* How far back the tables look at first. */
#define SCREEN_SPAN_NS (5 * 1000000000ULL)

/* How far one key scrolls sideways. */
#define SHIFT_CELLS 16

/* A line of text that the user is asked for. */
struct screen;
struct prompt {
	const char *label;
	void (*changed)(struct screen *screen); /* may be NULL */
	void (*accepted)(struct screen *screen);
};

/* All zeroes but for `top` is how it starts. */
struct screen {
	struct top *top;
	bool shared; /* a command writes on the same terminal */

	bool in_processes; /* the keys go to the upper pane */
	bool paused;
	const struct key *help, *help_next; /* where the open page of help and the next begin */
	const struct view *previous;	    /* where to go back to from the calls of a function */
	const struct prompt *prompt;
	char input[FILTER_SIZE];

	int click_y; /* of the last click, which another may make a double one */
	uint64_t click_ns;

	char message[512];
	uint64_t message_ns;

	/* Requests to whoever runs the loop. */
	bool wants_update, wants_exit;
	bool toggles_native, toggles_kernel;
};

/* A table of these ends with one that has no `act`. */
struct key {
	int codes[4];
	const char *name;
	const char *help;
	const char *hint; /* for the bottom line, or NULL */
	void (*act)(struct screen *screen, int argument);
	int argument;
};

extern const struct key screen_keys[];

/* Whether the bottom line should offer it. */
bool key_is_offered(const struct key *key, const struct top *top);

/* Acts on every key that is waiting. */
void screen_read_keys(struct screen *screen);

void screen_draw(struct screen *screen);

/* Shows a message on the bottom line for a while. It suits log_redirect(). */
void screen_say(void *screen, const char *message);

static inline struct pane *screen_pane(const struct screen *screen)
{
	return screen->in_processes ? &screen->top->processes : &screen->top->functions;
}
