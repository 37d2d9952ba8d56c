/*
 * What the agent reads: its config, URLs, HTTP messages, times and cgroup paths. All is only
 * parsed. No file that an input names is opened, and no address is looked up or connected to.
 */
#include "agent/settings.h"
#include "base/clock.h"
#include "base/moment.h"
#include "net/message.h"
#include "net/url.h"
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

/* Each part goes into a request as it is. */
static void check_url(struct url *url, int err, const char *no_proxy)
{
	if (!err) {
		expect(*url->host && url->port > 0 && url->port <= UINT16_MAX);
		expect(http_field_valid("Host", url->authority) && !strpbrk(url->path, " \r\n"));
		expect(!url->query || !strpbrk(url->query, " \r\n"));
		url_is_listed(url, no_proxy);
		host_is_loopback(url->host);
	}
	url_release(url);
}

static void parse_url(struct cursor input)
{
	char *text = fuzz_line(&input), *no_proxy = fuzz_line(&input);
	struct url url = { 0 }, proxy = { 0 };
	struct error error;

	check_url(&url, url_parse(text, &url, &error), no_proxy);
	check_url(&proxy, url_parse_proxy(text, &proxy, &error), no_proxy);
	free(no_proxy);
	free(text);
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

static void parse_response(struct cursor input)
{
	static struct http_response response;
	uint64_t wait_ns;

	if (http_response_parse((const char *)input.at, fuzz_size(input), &response))
		return;
	expect(response.size <= HTTP_BODY_MAX && !response.body[response.size]);
	http_retry_after(&response.head, NOW_NS, &wait_ns);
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
		{ 'c', read_config },	 { 'u', parse_url },   { 'q', parse_request },
		{ 'r', parse_response }, { 't', parse_times }, { 'g', parse_cgroup },
	};

	return fuzz_one_of(parsers, data, size);
}
