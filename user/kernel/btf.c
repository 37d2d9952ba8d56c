#include "kernel/btf.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <unistd.h>

#include "kernel/btf_subset.h"

#define FILE_REMEDY                                                                                \
	"Give this very kernel's types, as raw BTF or as an ELF file with a .BTF section."

static const char *whole_path = BTF_PATH;
static bool from_file;

void btf_use_file(const char *path)
{
	whole_path = path;
	from_file = true;
}

const char *btf_path(void)
{
	return whole_path;
}

bool btf_is_built_in(void)
{
	return !access(BTF_PATH, R_OK);
}

static int check_file(const char *path, struct error *error)
{
	struct btf *types;
	bool of_a_kernel;

	if (access(path, R_OK))
		return error_set(error, -errno, "--btf: cannot read %s: %m\n" FILE_REMEDY, path);
	types = btf__parse(path, NULL);
	of_a_kernel = types && btf__find_by_name_kind(types, "task_struct", BTF_KIND_STRUCT) > 0;
	btf__free(types);
	if (!of_a_kernel)
		return error_set(error, -EINVAL, "--btf: %s is not a kernel's BTF\n" FILE_REMEDY,
				 path);
	return 0;
}

int btf_check(struct error *error)
{
	if (from_file)
		return check_file(whole_path, error);
	if (btf_is_built_in())
		return 0;
	return error_set(
		error, -ENOENT,
		"this kernel has no BTF: " BTF_PATH " is missing\n"
		"Give its types with --btf FILE, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y.");
}

/*
 * Unless it is given a path, libbpf looks in the modules' BTF for each type that this kernel lacks.
 * That takes CAP_SYS_ADMIN, and libbpf 1.1 gives up without it.
 */
const struct bpf_object_open_opts *btf_open_options(void)
{
	static struct bpf_object_open_opts options = { .sz = sizeof(options) };
	static char subset_path[32];
	int fd = *subset_path ? -1 : btf_subset_open(whole_path);

	if (fd >= 0)
		snprintf(subset_path, sizeof(subset_path), "/proc/self/fd/%d", fd);
	options.btf_custom_path = *subset_path ? subset_path : whole_path;
	return &options;
}
