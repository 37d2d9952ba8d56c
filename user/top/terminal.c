#include "top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"
#include "base/user.h"

#define DEFAULT_COLOUR (-1)
#define ESCAPE_DELAY_MS 25
#define MOUSE_OFF                                                                                  \
	"\033[?1006;1000l" /* as xterm has it, which is the one kind that curses turns on */

static const struct look {
	short foreground, background;
	attr_t coloured, monochrome;
} looks[] = {
	[STYLE_PLAIN] = { DEFAULT_COLOUR, DEFAULT_COLOUR, A_NORMAL, A_NORMAL },
	[STYLE_STRONG] = { DEFAULT_COLOUR, DEFAULT_COLOUR, A_BOLD, A_BOLD },
	[STYLE_FAINT] = { DEFAULT_COLOUR, DEFAULT_COLOUR, A_DIM, A_DIM },
	[STYLE_WARM] = { COLOR_YELLOW, DEFAULT_COLOUR, A_NORMAL, A_NORMAL },
	[STYLE_HOT] = { COLOR_RED, DEFAULT_COLOUR, A_BOLD, A_BOLD },
	[STYLE_ACCENT] = { COLOR_CYAN, DEFAULT_COLOUR, A_BOLD, A_BOLD },
	[STYLE_HEADER] = { COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_UNDERLINE },
	[STYLE_SORTED] = { COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_UNDERLINE | A_BOLD },
	[STYLE_CURSOR] = { COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE },
	[STYLE_CURSOR_IDLE] = { COLOR_CYAN, DEFAULT_COLOUR, A_BOLD, A_BOLD },
	[STYLE_ALERT] = { COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE | A_BOLD },
};

/* Those that end a process, other than the ones that the event loop takes. */
static const int fatal_signals[] = { SIGILL,  SIGTRAP, SIGABRT, SIGBUS,	 SIGFPE,  SIGUSR1,
				     SIGSEGV, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ, SIGSYS };

/* A signal handler has no other way to reach it, and a process has only one terminal. */
static struct {
	SCREEN *screen;
	bool colour;
	struct termios modes;
	char farewell[256]; /* what undoes our settings, ready for write() */
	struct sigaction handlers[ARRAY_SIZE(fatal_signals)];
} terminal;

static const char *capability(const char *name)
{
	const char *sequence = tigetstr(name);

	return sequence && (intptr_t)sequence != -1 ? sequence : "";
}

bool terminal_is_capable(void)
{
	bool capable;
	int status;

	if (setupterm(NULL, STDOUT_FILENO, &status) != OK)
		return false;
	capable = *capability("cup");
	del_curterm(cur_term);
	return capable;
}

static int farewell_add(int byte)
{
	size_t length = strlen(terminal.farewell);

	if (length + 1 < sizeof(terminal.farewell))
		terminal.farewell[length] = byte;
	return byte;
}

/* curses is not safe to call here. SA_RESETHAND lets the signal do its usual work afterwards. */
static void on_fatal_signal(int signal)
{
	(void)!write(STDOUT_FILENO, terminal.farewell, strlen(terminal.farewell));
	tcsetattr(STDOUT_FILENO, TCSANOW, &terminal.modes);
	raise(signal);
}

static void guard_exits(void)
{
	static const char *const undoers[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	struct sigaction action = { .sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND };

	if (*capability("kmous"))
		tputs(MOUSE_OFF, 1, farewell_add);
	for (size_t i = 0; i < ARRAY_SIZE(undoers); i++)
		tputs(capability(undoers[i]), 1, farewell_add);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
		sigaction(fatal_signals[i], NULL, &terminal.handlers[i]);
		if (terminal.handlers[i].sa_handler != SIG_IGN)
			sigaction(fatal_signals[i], &action, NULL);
	}
	atexit(terminal_close);
}

bool terminal_open(void)
{
	tcgetattr(STDOUT_FILENO, &terminal.modes);
	terminal.screen = newterm(NULL, stdout, stdin);
	if (!terminal.screen)
		return false;
	guard_exits();
	cbreak();
	noecho();
	nonl();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
	mouseinterval(0);

	terminal.colour = user_wants_colour() && has_colors() && start_color() == OK &&
			  use_default_colors() == OK;
	for (size_t style = 1; terminal.colour && style < ARRAY_SIZE(looks); style++)
		init_pair(style, looks[style].foreground, looks[style].background);
	return true;
}

void terminal_close(void)
{
	if (!terminal.screen)
		return;
	endwin();
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i], &terminal.handlers[i], NULL);
	delscreen(terminal.screen);
	terminal.screen = NULL;
}

void terminal_resize(void)
{
	struct winsize size;

	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	clearok(curscr, true);
}

bool terminal_has_unicode(void)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

/* One character as it is shown: itself, or its escape where the locale cannot show it. */
struct glyph {
	wchar_t text[12];
	int cells;
};

static const char *glyph_read(const char *text, struct glyph *glyph)
{
	uint32_t point;
	size_t length = utf8_decode(text, strnlen(text, 4), &point);

	if (!length)
		point = 0xfffd;
	*glyph = (struct glyph){ { point }, wcwidth(point) };
	if (glyph->cells < 0)
		glyph->cells = swprintf(glyph->text, ARRAY_SIZE(glyph->text),
					point > 0xffff ? L"\\U%08x" : L"\\u%04x", point);
	return text + MAX(length, 1);
}

static void pen_dip(const struct pen *pen, enum style style)
{
	style = pen->style ?: style;
	if (terminal.colour)
		attr_set(looks[style].coloured, style, NULL);
	else
		attr_set(looks[style].monochrome, 0, NULL);
}

void pen_pad(struct pen *pen, enum style style, int x)
{
	pen_dip(pen, style);
	for (; pen->x < MIN(x, pen->end); pen->x++)
		mvaddch(pen->y, pen->x, ' ');
}

void pen_write(struct pen *pen, enum style style, const char *text)
{
	bool has_base = false; /* a combining mark must not settle on what was written before */
	struct glyph glyph;

	pen_dip(pen, style);
	while (*text && pen->x < pen->end) {
		text = glyph_read(text, &glyph);
		if (pen->skip > 0) {
			pen->skip -= glyph.cells;
			pen_pad(pen, style, pen->x - pen->skip);
		} else if (pen->x + glyph.cells > pen->end) {
			pen_pad(pen, style, pen->end);
		} else if (glyph.cells || has_base) {
			mvaddwstr(pen->y, pen->x, glyph.text);
			pen->x += glyph.cells;
			has_base = true;
		}
	}
}

void pen_print(struct pen *pen, enum style style, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	pen_write(pen, style, text);
}

int text_cells(const char *text)
{
	struct glyph glyph;
	int cells = 0;

	for (; *text; cells += glyph.cells)
		text = glyph_read(text, &glyph);
	return cells;
}

const char *text_tail(const char *text, int cells)
{
	struct glyph glyph;

	for (int excess = text_cells(text) - cells; *text && excess > 0; excess -= glyph.cells)
		text = glyph_read(text, &glyph);
	return text;
}
