#include "agent/store_read.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "format/read.h"

bool store_window_parse(const char *name, uint64_t *start_ns, uint64_t *duration_ns)
{
	char start[21], duration[21];
	int end = 0;

	return sscanf(name, "%20[0-9]-%20[0-9]%n", start, duration, &end) == 2 &&
	       !strcmp(name + end, ".pb.gz") && text_to_number(start, 0, INT64_MAX, start_ns) &&
	       text_to_number(duration, 0, INT64_MAX, duration_ns);
}

static int check_format(const char *directory, struct error *error)
{
	char *path = xasprintf("%s/" STORE_FORMAT_FILE, directory), line[64] = "";
	FILE *file = fopen(path, "re");
	int result = file ? 0 : -errno;

	free(path);
	if (result == -ENOENT)
		return error_set(error, result,
				 "%s is not an agent's directory: it has no " STORE_FORMAT_FILE
				 " file\n"
				 "To merge the profiles in it, name them: %s/*",
				 directory, directory);
	if (!file)
		return error_set(error, result,
				 "cannot read %s: %m\nRun as a user who may read it, or with sudo.",
				 directory);
	if (fgets(line, sizeof(line), file))
		line[strcspn(line, "\r\n")] = '\0';
	fclose(file);
	if (strcmp(line, STORE_FORMAT))
		return error_set(error, -ENOTSUP,
				 "%s is in the format '%s', and this pybpf reads '" STORE_FORMAT
				 "'\n"
				 "Use the release of pybpf that wrote it.",
				 directory, line);
	return 0;
}

struct profile *store_window_read(const char *path, const struct stat *status, struct error *error)
{
	struct profile *window;

	if (!S_ISREG(status->st_mode) || !status->st_size) {
		error_set(error, -EBADMSG, "%s is empty, or is not a file", path);
		return NULL;
	}
	window = profile_read(path, NULL, error);
	if (!window || profile_about(window)->start_wall_ns)
		return window;
	profile_free(window);
	error_set(error, -EBADMSG, "%s does not say when it was recorded", path);
	return NULL;
}

void store_say_skipped(const struct error *why)
{
	log_info("skipped a window: %.*s", (int)strcspn(why->text, "\n"), why->text);
}

static int add_window(const char *path, struct profile_sum *merge, struct error *error)
{
	struct profile *window = NULL;
	struct stat status;
	struct error why;
	int result;

	if (!stat(path, &status))
		window = store_window_read(path, &status, &why);
	else if (errno == ENOENT)
		return 0; /* the agent has just removed it to make room */
	else
		error_format(&why, "cannot read %s: %m", path);
	if (!window) {
		store_say_skipped(&why);
		return 0;
	}
	result = sum_add_window(merge, window, path, error);
	profile_free(window);
	return result;
}

static int name_compare(const void *left, const void *right)
{
	return strverscmp(*(char *const *)left, *(char *const *)right);
}

int store_read(const char *directory, struct profile_sum *merge, struct error *error)
{
	static const atomic_bool never;

	return store_read_unless(&never, directory, merge, error);
}

int store_read_unless(const atomic_bool *cancelled, const char *directory,
		      struct profile_sum *merge, struct error *error)
{
	int result = check_format(directory, error);
	VEC(char *) paths = { 0 };
	uint64_t start, duration;
	struct dirent *entry;
	DIR *listing;

	if (result)
		return result;
	listing = opendir(directory);
	if (!listing)
		return error_set(error, -errno,
				 "cannot list %s: %m\nRun as a user who may read it, or with sudo.",
				 directory);
	while ((entry = readdir(listing)))
		if (store_window_parse(entry->d_name, &start, &duration) &&
		    (!merge->filter ||
		     time_range_overlaps(&merge->filter->range, start, start + duration)))
			vec_push(&paths, xasprintf("%s/%s", directory, entry->d_name));
	closedir(listing);

	vec_sort(&paths, name_compare);
	vec_for_each(&paths, path) {
		if (!result && *cancelled)
			result = error_set(error, -ECANCELED, "the reading was called off");
		if (!result)
			result = add_window(*path, merge, error);
		free(*path);
	}
	vec_release(&paths);
	return result;
}
