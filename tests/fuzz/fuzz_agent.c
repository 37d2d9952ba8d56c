/*
 * What the agent reads: its config, HTTP requests, times and cgroup paths. All is only
 * parsed. No file that an input names is opened, and no address is looked up or connected to.
 */
#include "agent/settings.h"
#include "base/clock.h"
#include "base/moment.h"
#include "net/message.h"
#include "target/container.h"
#include "tests/fuzz/harness.h"

#define NOW_NS (1740798300 * NS_PER_S)

static void read_config(struct cursor input)
{
	char *path = xasprintf("/proc/self/fd/%d", fuzz_file(input));
	struct settings settings = { 0 };
	struct error error = { "" };

	if (settings_read(&settings, path, &error))
		expect(strstr(error.text, path));
	for (int id = 0; id < SETTING_COUNT; id++) {
		const struct value *value = &settings.values[id];

		if (value->text && setting_table[id].high)
			expect(value->number >= setting_table[id].low &&
			       value->number <= setting_table[id].high);
	}
	expect_printable_labels(&settings.labels);
	settings_release(&settings);
	free(path);
}

static void parse_request(struct cursor input)
{
	static struct http_head head;
	ssize_t length = http_head_parse((const char *)input.at, fuzz_size(input), &head);

	if (length < 0)
		return;
	expect((size_t)length <= fuzz_size(input) && head.count <= HTTP_FIELDS_MAX);
	for (size_t at = 0; at < head.count; at++)
		expect(http_head_find(&head, head.fields[at].name) &&
		       !strpbrk(head.fields[at].value, "\r\n"));
}

static void parse_times(struct cursor input)
{
	char *since = fuzz_line(&input), *until = fuzz_line(&input);
	struct time_range range;
	struct error error;

	if (!time_range_parse(since, until, NOW_NS, &range, &error)) {
		expect(!range.until_ns || range.since_ns <= range.until_ns);
		expect(*moment_text(range.since_ns));
	}
	free(until);
	free(since);
}

static void parse_cgroup(struct cursor input)
{
	char *path = fuzz_line(&input);
	struct placement placement;

	placement_of_cgroup(path, &placement);
	expect(strspn(placement.container, "0123456789abcdef") == strlen(placement.container));
	expect_printable(placement.pod);
	expect(memchr(placement.unit, '\0', sizeof(placement.unit)));
	free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct parser parsers[] = {
		{ 'c', read_config },
		{ 'q', parse_request },
		{ 't', parse_times },
		{ 'g', parse_cgroup },
	};

	return fuzz_one_of(parsers, data, size);
}
