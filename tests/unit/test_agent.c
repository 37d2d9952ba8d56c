/* What the agent takes from its config, and what it bounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/service_totals.h"
#include "agent/settings.h"
#include "base/table.h"

static int file_of(const void *bytes, size_t size)
{
	int fd = memfd_create("test", 0);

	assert_int_equal(pwrite(fd, bytes, size, 0), size);
	return fd;
}

static void services_are_bounded_in_number(void **state)
{
	struct service_table services = { 0 };
	struct service_totals *totals, *first = services_enter(&services, "first", 0);
	char name[16];

	for (int i = 0; i < 10 * SERVICES_MAX; i++) {
		snprintf(name, sizeof(name), "job-%d", i);
		totals = services_enter(&services, name, 0);
		services_leave(totals, 0);
	}
	assert_int_equal(services.totals.count, SERVICES_MAX + 1);
	assert_string_equal(totals->service, SERVICE_OTHER);

	assert_string_equal(services_enter(&services, "later", SERVICE_KEEP_MIN_NS)->service,
			    "later");
	assert_ptr_equal(services_enter(&services, "first", SERVICE_KEEP_MIN_NS), first);
	assert_int_equal(services.totals.count, 2);
	services_release(&services);
}

static void sizes_are_in_powers_of_1024(void **state)
{
	static const char *const same[] = { "1536M", "1.5G", "1.5 GiB", "1572864kb", "1610612736" };
	static const char *const wrong[] = {
		"G", "1Gi B", "1e9", "-1G", "500", "9999999T", "1.2.3G"
	};
	struct settings settings = { 0 };
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
		assert_int_equal(settings_set(&settings, SETTING_MAX_SIZE, same[i], "", &error), 0);
		assert_int_equal(settings.values[SETTING_MAX_SIZE].number, 3 << 29);
	}
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_true(settings_set(&settings, SETTING_MAX_SIZE, wrong[i], "", &error));
	settings_release(&settings);
}

static void any_mutated_config_is_read_or_refused_by_name(void **state)
{
	static const char good[] =
		"\xff\xfe"
		"rate = 5 # c\nlisten = [::1]:1\nmax-size = \"2G\"\n[labels]\na = b\n";
	static const char alphabet[] = "\r\n =:[]\"#;\xc2\xa0\xd8\xff";
	uint64_t seed = 0;
	int accepted = 0;

	for (int round = 0; round < 5000; round++) {
		size_t skip = round % 8 ? 2 : 0, size = sizeof(good) - 1 - skip;
		struct settings settings = { 0 };
		char bytes[sizeof(good)], path[32];
		struct error error;
		int fd;

		memcpy(bytes, good + skip, size);
		for (int edits = round % 3; edits >= 0; edits--, seed += 2)
			bytes[hash_number(seed) % size] =
				alphabet[hash_number(seed + 1) % sizeof(alphabet)];
		fd = file_of(bytes, size);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (settings_read(&settings, path, &error))
			assert_memory_equal(error.text, path, strlen(path));
		else
			accepted++;
		settings_release(&settings);
		close(fd);
	}
	assert_in_range(accepted, 100, 4900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(services_are_bounded_in_number),
		cmocka_unit_test(sizes_are_in_powers_of_1024),
		cmocka_unit_test(any_mutated_config_is_read_or_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
