/* The source of deaths, given made-up records, a fake clock and no kernel. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/deaths.h"
#include "model/stack.h"
#include "source/source.h"

#include <cmocka.h>

#define PID 100
#define MASTER 99
#define SECONDS(count) ((uint64_t)(count)*NS_PER_S)

static struct frame view = { "view", .path = "/app/main.py" };
static struct frame unwind = { "unwind", .path = "/app/main.py" };
static struct frame serve = { "serve", .path = "/app/main.py" };
static struct frame spawn_worker = { "spawn_worker", .path = "/site-packages/gunicorn/arbiter.py" };

static struct fixture {
	struct source_host host;
	void *source;
	struct instance instance;
	struct frame *root;
	uint64_t now_ns;

	/* What the kernel's map would hold. */
	struct termination termination;
	bool terminated;

	/* What has come out, and of the last event all that is looked at. */
	size_t reported;
	struct thread_event last;
	const char *leaf;
	struct labels labels;
	int first_other;
} fixture;

/* These take the place of the kernel's wrapper when it is linked. */

struct death_hooks *death_hooks_attach(struct kernel *kernel, struct error *error)
{
	return (struct death_hooks *)&fixture;
}

void death_hooks_detach(struct death_hooks *hooks)
{
}

bool death_hooks_take_termination(struct death_hooks *hooks, int pid,
				  struct termination *termination)
{
	bool found = fixture.terminated;

	*termination = fixture.termination;
	fixture.terminated = false;
	return found;
}

static uint64_t fake_now(void)
{
	return fixture.now_ns;
}

static void on_event(struct source_host *host, const struct thread_event *event)
{
	static const struct frame *const leaves[] = { &view, &unwind, &serve };

	fixture.reported++;
	fixture.last = *event;
	fixture.leaf = "";
	for (size_t at = 0; at < ARRAY_SIZE(leaves) && event->stack.depth; at++)
		if (frame_equal(leaves[at], event->stack.frames[0]))
			fixture.leaf = leaves[at]->name;
	fixture.first_other = event->death.other_count ? event->death.others[0].tid : 0;
	labels_release(&fixture.labels);
	labels_set_all(&fixture.labels, event->labels);
}

static int fixture_open(void **state)
{
	static const struct session_options options;

	fixture = (struct fixture){ .host = { &options, .now = fake_now, .emit_event = on_event },
				    .instance.process.pid = PID,
				    .root = &serve,
				    .now_ns = SECONDS(100) };
	fixture.source = source_deaths.open(&fixture.host, NULL);
	return 0;
}

static int fixture_close(void **state)
{
	source_deaths.close(fixture.source);
	labels_release(&fixture.labels);
	return 0;
}

static void is_sent(int signal, bool handled)
{
	fixture.terminated = true;
	fixture.termination = (struct termination){
		.time_ns = fixture.now_ns,
		.origin = { .by_process = true, .pid = MASTER, .resident_pages = 10 },
		.signal = signal,
		.handled = handled,
	};
}

struct thread {
	int tid;
	struct frame *leaf; /* NULL where no stack could be read */
	bool holds_gil;
	const char *request;
};

#define WAS_IN(...) was_in((struct thread){ __VA_ARGS__ })

static void was_in(struct thread thread)
{
	struct labels labels = { 0 };
	struct source_record record = {
		.sample = { .time_ns = fixture.now_ns,
			    .stack = { (struct frame *[]){ thread.leaf, fixture.root },
				       thread.leaf ? 2 : 0 },
			    .labels = &labels,
			    .process = &fixture.instance.process,
			    .tid = thread.tid,
			    .holds_gil = thread.holds_gil },
		.details[DETAIL_DEATH] = (int64_t)(fixture.termination.time_ns & DETAIL_MAX),
	};

	if (thread.request)
		labels_set_text(&labels, LABEL_REQUEST, thread.request);
	source_deaths.take(fixture.source, &record);
	labels_release(&labels);
}

static void ends(int status, int signal)
{
	fixture.termination.exited = true;
	fixture.termination.exit_code = W_EXITCODE(status, signal);
	source_deaths.process_ended(fixture.source, &fixture.instance);
}

static void the_threads_make_one_event(void **state)
{
	is_sent(SIGSEGV, false);
	fixture.termination.origin =
		(struct signal_origin){ .own_tid = PID + 2, .resident_pages = 7 };
	WAS_IN(PID + 1, .leaf = &serve, .holds_gil = true);
	WAS_IN(PID + 2, .leaf = &view);
	WAS_IN(PID + 2, .leaf = &unwind);
	WAS_IN(PID, .leaf = &serve);
	WAS_IN(PID + 3, .leaf = NULL);
	assert_int_equal(fixture.reported, 0);

	ends(0, SIGSEGV);
	assert_int_equal(fixture.reported, 1);
	assert_int_equal(fixture.last.tid, PID + 2);
	assert_string_equal(fixture.leaf, "view");
	assert_int_equal(fixture.last.death.signal, SIGSEGV);
	assert_null(fixture.last.death.sender_name);
	assert_int_equal(fixture.last.death.resident_bytes, 7 * getpagesize());
	assert_int_equal(fixture.last.death.other_count, 2);
	assert_int_equal(fixture.first_other, PID);
}

static int blamed_of(struct thread one, struct thread other)
{
	fixture.now_ns += SECONDS(1);
	is_sent(SIGKILL, false);
	WAS_IN(PID, .leaf = &serve);
	was_in(one);
	was_in(other);
	ends(0, SIGKILL);
	return fixture.last.tid;
}

static void a_kill_from_outside_names_the_thread_at_work(void **state)
{
	const struct thread idle = { PID + 1, .leaf = &serve };
	const struct thread running = { PID + 2, &view, .holds_gil = true };
	const struct thread cart = { PID + 3, &view, .request = "GET /cart" };
	const struct thread home = { PID + 4, &view, .request = "GET /" };

	assert_int_equal(blamed_of(idle, idle), PID);
	assert_int_equal(blamed_of(cart, running), running.tid);
	assert_int_equal(blamed_of(cart, home), PID);
	assert_null(labels_find(&fixture.labels, LABEL_REQUEST));
	assert_int_equal(blamed_of(idle, cart), cart.tid);
	assert_string_equal(labels_find(&fixture.labels, LABEL_REQUEST)->text, "GET /cart");
}

static void a_death_whose_stacks_were_lost_is_still_reported(void **state)
{
	is_sent(SIGABRT, true);
	WAS_IN(PID, .leaf = &view);
	fixture.now_ns += SECONDS(1);
	is_sent(SIGKILL, false);
	ends(0, SIGKILL);
	assert_int_equal(fixture.reported, 1);
	assert_int_equal(fixture.last.death.signal, SIGKILL);
	assert_string_equal(fixture.leaf, "");
}

static void a_handled_abort_is_a_death_only_if_it_fails_soon(void **state)
{
	static const struct {
		int seconds, status, signal;
		bool dies;
	} cases[] = {
		{ 1, 1, 0, true },
		{ 1, 0, 0, false },
		{ 31, 1, 0, false },
		{ 1, 0, SIGTERM, false },
	};

	for (size_t at = 0; at < ARRAY_SIZE(cases); at++) {
		fixture.reported = 0;
		is_sent(SIGABRT, true);
		WAS_IN(PID, .leaf = &view);
		fixture.now_ns += SECONDS(cases[at].seconds);
		ends(cases[at].status, cases[at].signal);
		assert_int_equal(fixture.reported, cases[at].dies);
	}
}

static void gunicorn_kills_after(int seconds)
{
	fixture.root = &spawn_worker;
	is_sent(SIGABRT, true);
	WAS_IN(PID, .leaf = &view);
	fixture.now_ns += SECONDS(seconds);
	is_sent(SIGKILL, false);
	WAS_IN(PID, .leaf = &unwind);
	ends(0, SIGKILL);
}

static void a_gunicorn_timeout_keeps_the_first_stack(void **state)
{
	gunicorn_kills_after(1);
	assert_int_equal(fixture.last.death.signal, SIGABRT);
	assert_int_equal(fixture.last.time_ns, SECONDS(100));
	assert_int_equal(fixture.last.death.sender_pid, MASTER);
	assert_string_equal(fixture.leaf, "view");

	gunicorn_kills_after(60);
	assert_int_equal(fixture.last.death.signal, SIGKILL);
	assert_string_equal(fixture.leaf, "unwind");
}

static void one_that_is_writing_its_core_is_reported_once(void **state)
{
	is_sent(SIGSEGV, false);
	WAS_IN(PID, .leaf = &view);
	source_deaths.after_drain(fixture.source, FLUSH_TICK);
	assert_int_equal(fixture.reported, 0);
	source_deaths.after_drain(fixture.source, FLUSH_END);
	assert_int_equal(fixture.reported, 1);
	ends(0, SIGSEGV);
	assert_int_equal(fixture.reported, 1);
}

static void a_crash_loop_is_bounded_and_counted(void **state)
{
	struct event_totals totals = { 0 };

	for (int death = 0; death < 300; death++) {
		is_sent(SIGSEGV, false);
		ends(0, SIGSEGV);
	}
	source_deaths.totals(fixture.source, &totals);
	assert_in_range(fixture.reported, 100, 199);
	assert_int_equal(fixture.reported + totals.deaths_left_out, 300);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(the_threads_make_one_event),
		WITH_FIXTURE(a_kill_from_outside_names_the_thread_at_work),
		WITH_FIXTURE(a_death_whose_stacks_were_lost_is_still_reported),
		WITH_FIXTURE(a_handled_abort_is_a_death_only_if_it_fails_soon),
		WITH_FIXTURE(a_gunicorn_timeout_keeps_the_first_stack),
		WITH_FIXTURE(one_that_is_writing_its_core_is_reported_once),
		WITH_FIXTURE(a_crash_loop_is_bounded_and_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
