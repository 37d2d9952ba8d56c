/* What the path of a cgroup says about containers, pods and units. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "target/container.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define INNER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define POD "0b9e6f0c-5d2a-4c57-9a53-7f1d2c3b4a5e"
#define POD_SLICE "kubepods-besteffort-pod0b9e6f0c_5d2a_4c57_9a53_7f1d2c3b4a5e.slice"
#define STATIC_POD "0b9e6f0c5d2a4c579a537f1d2c3b4a5e"

static void test_the_layouts_of_each_engine(void **state)
{
	static const struct {
		const char *path, *container, *pod, *unit;
	} cases[] = {
		{ NULL, "", "", "" },
		{ "/", "", "", "" },
		{ "/docker/" ID, ID, "", "" },
		{ "/default/" ID, ID, "", "" },
		{ "/system.slice/docker-" ID ".scope", ID, "", "" },
		{ "/system.slice/docker-" ID ".scope/docker/" INNER, INNER, "", "" },
		{ "/system.slice/docker-" ID ".scope/system.slice/a.service", ID, "", "a.service" },
		{ "/kubepods/burstable/pod" POD "/" ID, ID, POD, "" },
		{ "/kubepods/pod" STATIC_POD "/crio-" ID, ID, STATIC_POD, "" },
		{ "/kubepods.slice/" POD_SLICE "/cri-containerd-" ID ".scope", ID, POD, "" },
		{ "/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, ID, POD,
		  "" },
		{ "/machine.slice/libpod-" ID ".scope/container", ID, "", "" },
		{ "/system.slice/web.service/libpod-payload-" ID, ID, "", "" },
		{ "/libpod_parent/crio-conmon-" ID, "", "", "" },
		{ "/user.slice/user@1000.service/app.slice/job@1.service", "", "",
		  "job@1.service" },
		{ "/user.slice/session-3.scope", "", "", "session-3.scope" },
		{ "/system.slice/podcast.service/0" ID, "", "", "podcast.service" },
	};
	struct placement placement;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		placement_of_cgroup(cases[i].path, &placement);
		assert_string_equal(placement.container, cases[i].container);
		assert_string_equal(placement.pod, cases[i].pod);
		assert_string_equal(placement.unit, cases[i].unit);
	}
}

static void test_any_path_gives_only_what_is_in_it(void **state)
{
	static const char *const pieces[] = { "/", "-", ":",	  "pod",     ID,
					      POD, "a", ".scope", ".service" };
	struct placement placement;
	int containers = 0;

	srandom(1);
	for (int round = 0; round < 5000; round++) {
		char path[2048] = "";
		size_t used = 0;

		for (long count = random() % 24; count; count--)
			used += snprintf(path + used, sizeof(path) - used, "%s",
					 pieces[random() % ARRAY_SIZE(pieces)]);
		placement_of_cgroup(path, &placement);
		assert_non_null(strstr(path, placement.container));
		assert_non_null(strstr(path, placement.pod));
		assert_non_null(strstr(path, placement.unit));
		assert_int_equal(strlen(placement.container) % CONTAINER_ID_LENGTH, 0);
		containers += !!*placement.container;
	}
	assert_true(containers > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_layouts_of_each_engine),
		cmocka_unit_test(test_any_path_gives_only_what_is_in_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
