#include "top/screen.h"

#include <curses.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "top/command.h"
#include "top/terminal.h"

#define MESSAGE_NS (5 * NS_PER_S)
#define CHROME_LINES 5 /* the summary, two headers, the lower pane's title and the bottom line */
#define HOT_PERCENT 50
#define WARM_PERCENT 10
#define RAILS_MAX 31

static const struct symbols {
	const char *rail, *fork, *last_fork, *more, *up, *down, *calls;
	const char *eighths[8]; /* of a cell, from one to all */
} unicode = { "│ ", "├ ", "└ ", "…", "▴", "▾", " → ", { "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" } },
  ascii = { "| ", "+ ", "` ", "~", "^", "v", " > ", { "", "", "", "|", "|", "|", "|", "|" } };

static const struct symbols *symbols(void)
{
	return terminal_has_unicode() ? &unicode : &ascii;
}

static struct pen pen_at(int y)
{
	return (struct pen){ .y = y, .end = y < LINES ? COLS : 0 };
}

/* Makes room for a cell, and returns a pen that cannot leave it. */
static struct pen pen_take(struct pen *line, enum style style, int width)
{
	struct pen cell = *line;

	cell.end = MIN(line->x + width, line->end);
	pen_pad(line, style, cell.end + 1);
	return cell;
}

static void pen_align(struct pen *pen, enum style style, const char *text, bool right)
{
	if (right)
		pen->x = MAX(pen->x, pen->end - text_cells(text));
	pen_write(pen, style, text);
}

static enum style heat(double percent)
{
	if (percent >= WARM_PERCENT)
		return percent >= HOT_PERCENT ? STYLE_HOT : STYLE_WARM;
	return percent ? STYLE_PLAIN : STYLE_FAINT;
}

static void draw_bar(struct pen *pen, double percent)
{
	for (int eighths = percent * 8 * (pen->end - pen->x) / 100; eighths > 0; eighths -= 8)
		pen_write(pen, heat(percent), symbols()->eighths[MIN(eighths, 8) - 1]);
}

/* A deep indent keeps only its inner rails, and leaves half of the room to the name. */
static void draw_indent(struct pen *pen, const struct indent *indent)
{
	const struct symbols *symbol = symbols();
	uint32_t levels = MIN(indent->level, (uint32_t)MIN((pen->end - pen->x) / 4, RAILS_MAX));

	if (levels < indent->level)
		pen_write(pen, STYLE_FAINT, symbol->more);
	while (levels--) {
		bool goes_on = indent->rails >> levels & 1;

		if (!levels && indent->forks)
			pen_write(pen, STYLE_FAINT, goes_on ? symbol->fork : symbol->last_fork);
		else
			pen_write(pen, STYLE_FAINT, goes_on ? symbol->rail : "  ");
	}
	if (indent->folded)
		pen_write(pen, STYLE_ACCENT, "[+] ");
}

/* The end of a path says more than its start. */
static void draw_frame(struct pen *pen, const struct row *row)
{
	char *name = frame_brief_name(row->frame), *place = row_place(row);
	int room;

	pen_write(pen, row->frame->kind == FRAME_PYTHON ? STYLE_PLAIN : STYLE_ACCENT, name);
	room = pen->end - pen->x + MAX(pen->skip, 0) - (int)strlen(" ()");
	if (place && text_cells(place) <= room)
		pen_print(pen, STYLE_FAINT, " (%s)", place);
	else if (place && room > 4)
		pen_print(pen, STYLE_FAINT, " (%s%s)", symbols()->more, text_tail(place, room - 1));
	free(place);
	free(name);
}

/* A thread is shown by the application's line first, and then by where that has led. */
static void draw_function(struct pen *pen, const struct row *row)
{
	draw_indent(pen, &row->indent);
	if (row->caller && row->caller != row->frame) {
		draw_frame(pen, &(struct row){ .frame = row->caller, .line = row->caller->line });
		pen_write(pen, STYLE_FAINT, symbols()->calls);
	}
	if (row->frame)
		draw_frame(pen, row);
}

/* Scrolling sideways shows the whole command line. */
static void draw_command(struct pen *pen, const struct top *top, const struct row *row)
{
	const struct process_row *member = row->member;
	const char *remark = member->exited_ns ? "exited" : member->problem;
	char *title;

	if (!member->title || pen->skip) {
		pen->skip = MAX(pen->skip - SHIFT_CELLS, 0);
		pen_write(pen, STYLE_PLAIN, member->summary);
		return;
	}
	draw_indent(pen, &row->indent);
	if (remark)
		pen_print(pen, STYLE_PLAIN, "[%s] ", remark);
	if (member->role)
		pen_print(pen, STYLE_FAINT, "[%s] ", member->role);
	title = command_fit(&top->process_list, member, pen->end - pen->x, symbols()->more);
	pen_write(pen, STYLE_PLAIN, title);
	free(title);
}

/* Names such as ThreadPoolExecutor-0_3 differ at their end. */
static void draw_text(struct pen *pen, const char *text)
{
	const int tail = 4;
	struct pen head = *pen;

	if (text_cells(text) > pen->end - pen->x && pen->end - pen->x > 2 * tail) {
		pen->x = head.end = pen->end - tail - 1;
		pen_write(&head, STYLE_PLAIN, text);
		pen_write(pen, STYLE_FAINT, symbols()->more);
		text = text_tail(text, tail);
	}
	pen_write(pen, STYLE_PLAIN, text);
}

static void draw_cell(struct pen *pen, const struct top *top, const struct column *column,
		      const struct row *row)
{
	enum style style = column->cell == CELL_PERCENT ? heat(column->number(row)) : STYLE_PLAIN;
	char buffer[32];

	if (column->cell == CELL_BAR)
		draw_bar(pen, column->number(row));
	else if (column->cell == CELL_FUNCTION)
		draw_function(pen, row);
	else if (column->cell == CELL_COMMAND)
		draw_command(pen, top, row);
	else if (column->text)
		draw_text(pen, column_format(column, row, buffer));
	else
		pen_align(pen, style, column_format(column, row, buffer), true);
}

/* Text takes what it needs, and a column that is empty nothing. The one that sorts always shows. */
static int column_width(const struct pane *pane, const struct column *column)
{
	char buffer[32];
	int widest = 0;

	if (!column->title || (COLS < column->screen_min && column != pane->sort))
		return 0;
	if (!column->width || pane->columns == function_columns)
		return column->width ?: COLS;
	vec_for_each(&pane->rows, row)
		widest = MAX(widest, text_cells(column_format(column, row, buffer)));
	if (!widest && column != pane->sort)
		return 0;
	/* The arrow needs its room, and a percentage that changes must not move the columns. */
	widest = MAX(widest, text_cells(column->title) + (column == pane->sort));
	if (column->cell == CELL_PERCENT)
		widest = MAX(widest, (int)strlen("100.0"));
	if (column->cell == CELL_LONG_TEXT)
		return MIN(widest, MAX(COLS / 3, 10));
	return column->text ? MIN(widest, MIN(column->width, MAX(COLS / 6, 10))) : widest;
}

static int *width_of(struct pane *pane, const struct column *column)
{
	return &pane->widths[column - pane->columns];
}

static void draw_header(struct pane *pane, int y)
{
	struct pen line = pen_at(y);

	for (const struct column *column = pane->columns; column_exists(column); column++) {
		enum style style = column == pane->sort ? STYLE_SORTED : STYLE_HEADER;
		const char *arrow =
			column->ascending != pane->inverted ? symbols()->up : symbols()->down;
		struct pen cell;
		char title[32];

		*width_of(pane, column) = column_width(pane, column);
		if (!*width_of(pane, column))
			continue;
		cell = pen_take(&line, STYLE_HEADER, *width_of(pane, column));
		snprintf(title, sizeof(title), "%s%s", column->title,
			 column == pane->sort ? arrow : "");
		pen_align(&cell, style, title, column->number);
		if (!column->width && *pane->filter)
			pen_print(&cell, STYLE_HEADER, "  matching \"%s\"", pane->filter);
	}
}

static void draw_row(const struct top *top, struct pane *pane, const struct row *row,
		     struct pen line)
{
	if (row->heading) {
		pen_write(&line, STYLE_STRONG, row->heading);
		return;
	}
	for (const struct column *column = pane->columns; column_exists(column); column++) {
		struct pen cell;

		if (!*width_of(pane, column))
			continue;
		cell = pen_take(&line, STYLE_PLAIN, *width_of(pane, column));
		cell.skip = column->width ? 0 : pane->shift;
		draw_cell(&cell, top, column, row);
	}
}

static void pane_scroll(struct pane *pane, size_t height)
{
	size_t first = MIN(pane->first, pane->cursor);

	if (first && first == pane->cursor && pane->rows.items[first - 1].heading)
		first--;
	if (pane->cursor >= first + height)
		first = pane->cursor + 1 - height;
	pane->first = MIN(first, pane->rows.count - MIN(height, pane->rows.count));
	pane->height = height;
}

static void draw_pane(const struct screen *screen, struct pane *pane, int y, int height)
{
	enum style cursor = pane == screen_pane(screen) ? STYLE_CURSOR : STYLE_CURSOR_IDLE;

	pane->y = y;
	draw_header(pane, y++);
	pane_scroll(pane, height);
	for (size_t at = pane->first; at < MIN(pane->first + height, pane->rows.count); at++) {
		struct pen line = pen_at(y++);

		line.style = at == pane->cursor ? cursor : STYLE_PLAIN;
		draw_row(screen->top, pane, &pane->rows.items[at], line);
	}
}

static void draw_summary(const struct screen *screen)
{
	const struct top *top = screen->top;
	size_t processes = top->processes.rows.count - 1;
	uint64_t dropped = tally_dropped(&top->tally);
	struct pen line = pen_at(0);

	pen_write(&line, STYLE_ACCENT, "pybpf ");
	if (screen->paused)
		pen_write(&line, STYLE_ALERT, " PAUSED ");
	pen_print(&line, STYLE_STRONG, " %zu", processes);
	pen_print(&line, STYLE_PLAIN, " process%s  %s ", processes == 1 ? "" : "es",
		  mode_name(top->options.mode));
	if (top_measure(top).period_ns)
		pen_print(&line, STYLE_PLAIN, "at %u Hz ", top->options.rate);
	pen_write(&line, STYLE_PLAIN, " ");
	pen_print(&line, STYLE_STRONG, "%" PRIu64, top->tally.taken);
	pen_write(&line, STYLE_PLAIN, top->tally.taken == 1 ? " sample" : " samples");
	if (dropped)
		pen_print(&line, STYLE_WARM, ", %" PRIu64 " dropped", dropped);
	pen_print(&line, STYLE_FAINT, "  %s", top->options.target);
}

static void draw_title(const struct top *top, int y)
{
	const struct profile *profile = top_shown(top);
	const struct process_row *chosen = top_chosen(top);
	const struct shape *shape = &top->options.shape;
	bool counts = top->view != &view_threads;
	uint64_t span_ns = top->options.span_ns;
	struct pen line = pen_at(y);

	pen_print(&line, STYLE_STRONG, "%s%s", top->view->title,
		  top->options.by_line && top->view->columns == function_columns ? " by line" : "");
	if (counts && top->request)
		pen_print(&line, STYLE_ACCENT, " of %s", top->request);
	if (shape->my_code || (counts && shape->fold_libraries))
		pen_write(&line, STYLE_ACCENT, shape->my_code ? " in your code" : " (folded)");
	pen_write(&line, STYLE_PLAIN, counts && top->request ? " in " : " of ");
	if (chosen)
		pen_print(&line, STYLE_PLAIN, "process %d", chosen->pid);
	else
		pen_write(&line, STYLE_PLAIN, top->everyone.summary);
	if (!counts)
		return;
	if (span_ns)
		pen_print(&line, STYLE_PLAIN, ", last %llus", span_ns / NS_PER_S);
	else
		pen_write(&line, STYLE_PLAIN, ", all time");
	pen_print(&line, STYLE_FAINT, "  %" PRIu64 " sample%s in %s", profile_total(profile),
		  profile_total(profile) == 1 ? "" : "s",
		  duration_text(profile_about(profile)->duration_ns));
}

static const char *why_empty(const struct top *top)
{
	if (top_chosen(top) && top_chosen(top)->problem)
		return top_chosen(top)->problem;
	if (top->view == &view_tasks && !top->tasks.rows.count)
		return top->options.async ? "No asyncio task has been running here."
					  : "To see tasks, start top with --async.";
	if (top->view == &view_requests && !top->options.requests)
		return "To see requests, start top with --requests.";
	if (*top->functions.filter && top->view == &view_threads)
		return "No thread matches the filter. Esc clears it.";
	if (top->options.shape.my_code && top->view == &view_threads)
		return "No thread is in your code. m shows them all.";
	if (profile_total(top_shown(top)))
		return "Nothing matches the filter. Esc clears it.";
	if (top->request)
		return "This request has no samples in the time shown. Esc goes back.";
	if (!top->process_list.members.count)
		return "Waiting for a Python process.";
	return "No samples yet: no Python code has been running here.";
}

static void draw_panes(struct screen *screen)
{
	struct top *top = screen->top;
	int room = LINES - CHROME_LINES;
	int upper = MAX(
		1, MIN((int)top->processes.rows.count, screen->in_processes ? room / 2 : room / 3));
	struct pen line = pen_at(upper + 4);

	draw_summary(screen);
	draw_pane(screen, &top->processes, 1, upper);
	draw_title(top, upper + 2);
	draw_pane(screen, &top->functions, upper + 3, MAX(1, room - upper));
	if (!top->functions.rows.count)
		pen_print(&line, STYLE_FAINT, "  %s", why_empty(top));
}

/* Draws as many keys as fit, and notes where the next page starts. */
static void draw_help(struct screen *screen)
{
	struct pen line = pen_at(0);
	const struct key *key;

	pen_write(
		&line, STYLE_PLAIN,
		"OWN is time in a function itself. TOTAL adds its callees; recursion counts once.");
	for (key = screen->help; key->act && (!key->name || line.y < MAX(1, LINES - 2)); key++) {
		if (!key->name)
			continue;
		line = pen_at(line.y + 1);
		pen_print(&line, STYLE_ACCENT, "%12s  ", key->name);
		pen_write(&line, STYLE_PLAIN, key->help);
	}
	screen->help_next = key->act ? key : NULL;
	line = pen_at(LINES - 1);
	pen_write(&line, STYLE_FAINT, key->act ? "Any key shows more." : "Any key goes back.");
}

static void draw_hints(const struct top *top, struct pen *line)
{
	for (const struct key *key = screen_keys; key->act; key++) {
		if (!key_is_offered(key, top) ||
		    line->x + text_cells(key->name) + text_cells(key->hint) >= COLS)
			continue;
		pen_print(line, STYLE_ACCENT, "%s ", key->name);
		pen_print(line, STYLE_PLAIN, "%s ", key->hint);
	}
}

static void draw_bottom(const struct screen *screen)
{
	struct pen line = pen_at(LINES - 1), blank = line;

	pen_pad(&blank, STYLE_PLAIN, COLS);
	if (screen->prompt) {
		pen_print(&line, STYLE_ACCENT, "%s ", screen->prompt->label);
		pen_write(&line, STYLE_PLAIN, text_tail(screen->input, line.end - line.x - 1));
		pen_write(&line, STYLE_CURSOR, " ");
	} else if (*screen->message && clock_now() - screen->message_ns < MESSAGE_NS) {
		pen_write(&line, STYLE_ALERT, screen->message);
	} else {
		draw_hints(screen->top, &line);
	}
}

void screen_draw(struct screen *screen)
{
	erase();
	if (screen->help) {
		draw_help(screen);
	} else {
		draw_panes(screen);
		draw_bottom(screen);
	}
	/* curses sends only what has changed, and cannot know what another program has written. */
	if (screen->shared)
		redrawwin(stdscr);
	refresh();
}

void screen_say(void *context, const char *message)
{
	struct screen *screen = context;
	uint64_t now_ns = clock_now();
	/* The log hands over a cause and its remedy as two lines, one straight after the other. */
	size_t length = now_ns - screen->message_ns < NS_PER_MS ? strlen(screen->message) : 0;

	snprintf(screen->message + length, sizeof(screen->message) - length, "%s%s",
		 length ? ". " : "", message);
	screen->message_ns = now_ns;
}
