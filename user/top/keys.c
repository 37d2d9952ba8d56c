/* The keys. The help page and the bottom line are made from the same table. */
#include <curses.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "top/screen.h"

#define CONTROL(letter) ((letter)&0x1f)
#define KEY_ESCAPE 0x1b
#define KEY_RUBOUT 0x7f
#define WHEEL_ROWS 3
#define SHIFT_MAX 4096
#define MOUSE_EVENTS_MAX 8
#define DOUBLE_CLICK_NS (400 * NS_PER_MS)

static void switch_pane(struct screen *screen, int unused)
{
	screen->in_processes = !screen->in_processes;
}

static void move_rows(struct screen *screen, int rows)
{
	pane_move(screen_pane(screen), rows);
}

static void move_pages(struct screen *screen, int pages)
{
	move_rows(screen, pages * (int)MAX(screen_pane(screen)->height, 1));
}

static void move_sideways(struct screen *screen, int cells)
{
	struct pane *pane = screen_pane(screen);

	pane->shift = MAX(0, MIN(pane->shift + cells, SHIFT_MAX));
}

static void sort_by_next(struct screen *screen, int step)
{
	pane_sort_by_next(screen_pane(screen), step);
}

static void invert_order(struct screen *screen, int unused)
{
	screen_pane(screen)->inverted ^= true;
}

static void filter_changed(struct screen *screen)
{
	memcpy(screen_pane(screen)->filter, screen->input, FILTER_SIZE);
}

static void ask_filter(struct screen *screen, int unused)
{
	static const struct prompt prompt = { "Filter:", filter_changed, filter_changed };

	screen->prompt = &prompt;
	memcpy(screen->input, screen_pane(screen)->filter, FILTER_SIZE);
}

static void save_accepted(struct screen *screen)
{
	struct error error;

	if (top_save(screen->top, *screen->input ? screen->input : NULL, &error))
		log_info("%s", error.text);
}

static void ask_save(struct screen *screen, int unused)
{
	static const struct prompt prompt = { "Save as (or Enter for a dated page):", NULL,
					      save_accepted };

	screen->prompt = &prompt;
	*screen->input = '\0';
}

static void toggle_lines(struct screen *screen, int unused)
{
	screen->top->options.by_line ^= true;
}

static void toggle_tree(struct screen *screen, int unused)
{
	top_set_view(screen->top, screen->top->view == &view_tree ? &view_functions : &view_tree);
	screen->in_processes = false;
}

static void toggle_tasks(struct screen *screen, int unused)
{
	top_set_view(screen->top, screen->top->view == &view_tasks ? &view_functions : &view_tasks);
	screen->in_processes = false;
}

static void toggle_threads(struct screen *screen, int unused)
{
	struct top *top = screen->top;

	top_set_view(top, top->view == &view_threads ? &view_functions : &view_threads);
	*top->functions.filter = '\0';
	top_update_threads(top);
	screen->in_processes = false;
}

/* The cursor goes to the request that was chosen, if one was. */
static void show_requests(struct top *top)
{
	top_set_view(top, &view_requests);
	top->functions.cursor_id = top->request ? hash_text(top->request, 0) : 0;
	top_choose_request(top, NULL);
}

static void toggle_requests(struct screen *screen, int unused)
{
	struct top *top = screen->top;

	if (top->view == &view_requests)
		top_set_view(top, &view_functions);
	else
		show_requests(top);
	*top->functions.filter = '\0';
	screen->in_processes = false;
}

static void toggle_process_tree(struct screen *screen, int unused)
{
	screen->top->options.process_tree ^= true;
}

static void toggle_my_code(struct screen *screen, int unused)
{
	screen->top->options.shape.my_code ^= true;
}

static void toggle_libraries(struct screen *screen, int unused)
{
	struct shape *shape = &screen->top->options.shape;

	shape->fold_libraries = shape->my_code || !shape->fold_libraries;
	shape->my_code = false;
}

static void toggle_fold(struct screen *screen, int unused)
{
	struct top *top = screen->top;
	const struct row *row = pane_current(&top->functions);

	if (top->view != &view_tree || !row)
		return;
	/* The table is a set: any pointer will do for an item. */
	if (table_find(&top->folded, row->id, NULL, NULL))
		table_remove(&top->folded, row->id, top);
	else
		table_insert(&top->folded, row->id, top);
}

static void open_row(struct screen *screen, int unused)
{
	struct top *top = screen->top;
	const struct row *row = pane_current(&top->functions);
	struct frame *subject;

	if (!screen->in_processes && row && row->request) {
		top_choose_request(top, row->request);
		*top->functions.filter = '\0';
		top_set_view(top, &view_functions);
		return;
	}
	if (screen->in_processes || !row || !row->frame) {
		screen->in_processes = false;
		return;
	}
	subject = frame_copy(row->caller ?: row->frame);
	free(top->subject);
	top->subject = subject;
	if (top->view != &view_calls)
		screen->previous = top->view;
	/* The filter has found the function, and would now hide its neighbours. */
	*top->functions.filter = '\0';
	top_set_view(top, &view_calls);
}

static void go_back(struct screen *screen, int unused)
{
	struct top *top = screen->top;

	if (*screen_pane(screen)->filter)
		*screen_pane(screen)->filter = '\0';
	else if (!screen->in_processes && top->view != &view_functions)
		top_set_view(top, top->view == &view_calls ? screen->previous : &view_functions);
	else if (!screen->in_processes && top->request)
		show_requests(top);
	else if (*top->processes.filter)
		*top->processes.filter = '\0';
	else
		top->processes.cursor_id = 0;
	if (top->view == &view_threads)
		top_update_threads(top);
}

static void resume(struct screen *screen)
{
	screen->paused = false;
	screen->wants_update = true;
}

static void toggle_pause(struct screen *screen, int unused)
{
	if (screen->paused)
		resume(screen);
	else
		screen->paused = true;
}

static void next_span(struct screen *screen, int unused)
{
	uint64_t *span_ns = &screen->top->options.span_ns;

	*span_ns = !*span_ns ? SCREEN_SPAN_NS : *span_ns < TOP_SPAN_MAX_NS ? TOP_SPAN_MAX_NS : 0;
	resume(screen);
}

static void reset(struct screen *screen, int unused)
{
	top_samples_reset(&screen->top->samples, clock_now());
	screen_say(screen, "Counting afresh.");
	resume(screen);
}

static void toggle_frames(struct screen *screen, int kernel)
{
	*(kernel ? &screen->toggles_kernel : &screen->toggles_native) ^= true;
}

static void repaint(struct screen *screen, int unused)
{
	clearok(curscr, true);
}

static void show_help(struct screen *screen, int unused)
{
	screen->help = screen_keys;
}

static void quit(struct screen *screen, int unused)
{
	screen->wants_exit = true;
}

/* One that has no name is covered by the help of the one before it. */
const struct key screen_keys[] = {
	{ { '?', 'h', KEY_F(1) }, "?", "This help", "Help", show_help, 0 },
	{ { 'q', KEY_F(10) }, "q", "Quit", "Quit", quit, 0 },
	{ { '\t', KEY_BTAB },
	  "Tab",
	  "Switch between processes and functions",
	  "Pane",
	  switch_pane,
	  0 },
	{ { KEY_UP, 'k' },
	  "Up Down",
	  "Move the cursor; also k, j, a click and the wheel",
	  NULL,
	  move_rows,
	  -1 },
	{ { KEY_DOWN, 'j' }, .act = move_rows, 1 },
	{ { KEY_PPAGE },
	  "PgUp PgDn",
	  "Move by a page; Home and End go to either end",
	  NULL,
	  move_pages,
	  -1 },
	{ { KEY_NPAGE }, .act = move_pages, 1 },
	{ { KEY_HOME, 'g' }, .act = move_rows, -INT_MAX },
	{ { KEY_END, 'G' }, .act = move_rows, INT_MAX },
	{ { KEY_LEFT },
	  "Left Right",
	  "Scroll long names, and show whole command lines",
	  NULL,
	  move_sideways,
	  -SHIFT_CELLS },
	{ { KEY_RIGHT }, .act = move_sideways, SHIFT_CELLS },
	{ { 's', '>', KEY_F(6) },
	  "s",
	  "Sort by the next column; also > and <. I inverts the order",
	  "Sort",
	  sort_by_next,
	  1 },
	{ { '<' }, .act = sort_by_next, -1 },
	{ { 'I' }, .act = invert_order, 0 },
	{ { '/', KEY_F(4) }, "/", "Filter the pane as you type", "Filter", ask_filter, 0 },
	{ { '\r', '\n', KEY_ENTER, 'c' },
	  "Enter",
	  "Open callers and callees, or a request; also a double click",
	  NULL,
	  open_row,
	  0 },
	{ { KEY_ESCAPE, KEY_BACKSPACE, KEY_RUBOUT },
	  "Esc",
	  "Go back: clear the filter, leave the view, select all",
	  NULL,
	  go_back,
	  0 },
	{ { 'H' }, "H", "Show the threads, or the functions", "Threads", toggle_threads, 0 },
	{ { 'R' },
	  "R",
	  "Show the requests, or the functions; needs --requests",
	  "Requests",
	  toggle_requests,
	  0 },
	{ { 'm' },
	  "m",
	  "Show only your code; f folds each library instead",
	  "Mine",
	  toggle_my_code,
	  0 },
	{ { 'f' }, .act = toggle_libraries, 0 },
	{ { 'T' },
	  "T",
	  "Show the processes as a tree, or as a list",
	  NULL,
	  toggle_process_tree,
	  0 },
	{ { 't', KEY_F(5) },
	  "t",
	  "Show the call tree, or the list; Space folds a branch",
	  "Tree",
	  toggle_tree,
	  0 },
	{ { ' ', '+', '-' }, .act = toggle_fold, 0 },
	{ { 'a' }, "a", "Show asyncio tasks, or functions; needs --async", NULL, toggle_tasks, 0 },
	{ { 'l' }, "l", "Count by line, or by function", "Lines", toggle_lines, 0 },
	{ { 'n' },
	  "n K",
	  "Add native or kernel frames, or leave them out",
	  NULL,
	  toggle_frames,
	  false },
	{ { 'K' }, .act = toggle_frames, true },
	{ { 'w' },
	  "w",
	  "Look back 5 seconds, a minute, or to the start; r resets",
	  NULL,
	  next_span,
	  0 },
	{ { 'r' }, .act = reset, 0 },
	{ { 'p', 'Z' }, "p", "Pause the screen; sampling goes on", "Pause", toggle_pause, 0 },
	{ { 'S', KEY_F(2) },
	  "S",
	  "Save what is shown; the extension picks the format",
	  "Save",
	  ask_save,
	  0 },
	{ { CONTROL('l') }, "Ctrl-L", "Draw the screen again", NULL, repaint, 0 },
	{ .act = NULL },
};

bool key_is_offered(const struct key *key, const struct top *top)
{
	return key->hint && (key->act != toggle_requests || top->options.requests);
}

static const struct key *key_find(int code)
{
	for (const struct key *key = screen_keys; key->act; key++)
		for (size_t i = 0; i < ARRAY_SIZE(key->codes) && key->codes[i]; i++)
			if (key->codes[i] == code)
				return key;
	return NULL;
}

static void input_rub_out(char *input)
{
	size_t length = strlen(input);

	while (length && (input[--length] & 0xc0) == 0x80)
		;
	input[length] = '\0';
}

static void prompt_press(struct screen *screen, int code)
{
	const struct prompt *prompt = screen->prompt;
	size_t length = strlen(screen->input);

	if (code == '\r' || code == '\n' || code == KEY_ENTER) {
		screen->prompt = NULL;
		prompt->accepted(screen);
		return;
	}
	if (code == KEY_ESCAPE)
		screen->prompt = NULL;
	if (code == KEY_ESCAPE || code == CONTROL('u'))
		*screen->input = '\0';
	else if (code == KEY_BACKSPACE || code == KEY_RUBOUT || code == CONTROL('h'))
		input_rub_out(screen->input);
	else if (code >= ' ' && code <= UCHAR_MAX && length + 1 < sizeof(screen->input))
		memcpy(screen->input + length, (char[]){ code, '\0' }, 2);
	if (prompt->changed)
		prompt->changed(screen);
}

static void click_header(struct pane *pane, int x)
{
	for (const struct column *column = pane->columns; column_exists(column); column++) {
		int width = pane->widths[column - pane->columns];

		x -= width ? width + 1 : 0;
		if (x >= 0)
			continue;
		if (column_sorts(column)) {
			pane->inverted = column == pane->sort && !pane->inverted;
			pane->sort = column;
		}
		return;
	}
}

static void click_row(struct screen *screen, struct pane *pane, long line)
{
	int y = pane->y + 1 + (int)line;
	uint64_t now_ns = clock_now();
	bool twice = y == screen->click_y && now_ns - screen->click_ns < DOUBLE_CLICK_NS;

	screen->click_y = y;
	screen->click_ns = twice ? 0 : now_ns;
	/* The rows may have moved since the first click, but the cursor has moved with them. */
	if (twice)
		open_row(screen, 0);
	else
		pane_move(pane, (long)pane->first + line - (long)pane->cursor);
}

static void mouse_press(struct screen *screen, MEVENT event)
{
	struct pane *pane;
	long line;

	if (screen->help || screen->prompt)
		return;
	screen->in_processes = event.y < screen->top->functions.y - 1;
	pane = screen_pane(screen);
	line = event.y - pane->y - 1;
	if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
		pane_move(pane, event.bstate & BUTTON4_PRESSED ? -WHEEL_ROWS : WHEEL_ROWS);
	else if (event.bstate & BUTTON1_PRESSED && line == -1)
		click_header(pane, event.x);
	else if (event.bstate & BUTTON1_PRESSED && line >= 0 && line < (long)pane->height)
		click_row(screen, pane, line);
}

/* Events that come together make one KEY_MOUSE, and curses hands over the latest first. */
static void mouse_read(struct screen *screen)
{
	MEVENT events[MOUSE_EVENTS_MAX];
	size_t count = 0;

	while (count < ARRAY_SIZE(events) && getmouse(&events[count]) == OK)
		count++;
	while (count)
		mouse_press(screen, events[--count]);
}

void screen_read_keys(struct screen *screen)
{
	int code;

	while (!screen->wants_exit && (code = getch()) != ERR) {
		const struct key *key = key_find(code);

		if (code == KEY_RESIZE)
			continue;
		*screen->message = '\0';
		if (code == KEY_MOUSE)
			mouse_read(screen);
		else if (screen->help)
			screen->help = screen->help_next;
		else if (screen->prompt)
			prompt_press(screen, code);
		else if (key)
			key->act(screen, key->argument);
		/* The next key may be about a row that this one brings. */
		top_rebuild(screen->top);
	}
}
