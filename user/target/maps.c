#include "target/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "target/proc.h"

#define MAPPINGS_MAX (1 << 18)

static bool parse_line(char *line, enum maps_choice choice, struct mapping *mapping)
{
	unsigned int major, minor;
	char *permissions = strchr(line, ' ');
	int path_at;

	/* Most lines are not wanted, and scanning one costs more than reading it. */
	mapping->executable = permissions && strlen(permissions) > 3 && permissions[3] == 'x';
	if (choice == MAPS_EXECUTABLE && !mapping->executable)
		return false;
	mapping->writable = permissions && !strncmp(permissions, " rw", 3);
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, &mapping->offset, &major, &minor,
		   &mapping->inode, &path_at) != 6)
		return false;
	mapping->device = makedev(major, minor);
	mapping->path = xstrndup(line + path_at, strcspn(line + path_at, "\n"));
	return true;
}

int maps_read(int pid, enum maps_choice choice, mapping_list *maps)
{
	FILE *file = proc_stream(pid, "maps");
	struct mapping mapping;
	size_t capacity = 0;
	char *line = NULL;

	if (!file)
		return -errno;
	while (maps->count < MAPPINGS_MAX && getline(&line, &capacity, file) > 0)
		if (parse_line(line, choice, &mapping))
			vec_push(maps, mapping);
	free(line);
	fclose(file);
	return 0;
}

void maps_release(mapping_list *maps)
{
	vec_for_each(maps, mapping)
		free(mapping->path);
	vec_release(maps);
}

static int if_mapped(int path_fd, const struct mapping *mapping)
{
	struct stat status;

	if (path_fd < 0 || (!fstat(path_fd, &status) && status.st_ino == mapping->inode))
		return path_fd;
	close(path_fd);
	return -ESTALE;
}

/* map_files takes a capability that a confined pybpf may lack. */
static int find_by_name(int pid, const struct mapping *mapping)
{
	int fd = if_mapped(proc_open(pid, "exe", O_PATH), mapping), root;

	if (fd >= 0)
		return fd;
	root = proc_open(pid, "root", O_PATH | O_DIRECTORY);
	if (root < 0)
		return root;
	fd = if_mapped(proc_open_beneath(root, mapping->path), mapping);
	close(root);
	return fd == -ENOENT ? -ESTALE : fd;
}

int maps_open(int pid, const struct mapping *mapping)
{
	char name[64];
	int fd;

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	fd = proc_open(pid, name, O_PATH);
	if (fd == -EPERM || fd == -EACCES)
		fd = find_by_name(pid, mapping);
	return proc_reopen_regular(fd);
}
