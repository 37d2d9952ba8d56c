#include "kernel/btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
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

/* libbpf leaves the kernel's BTF unread for a program that seems to trace another program. */
static int iterator_set_up(struct bpf_program *program, long id)
{
	return bpf_program__set_attach_target(program, INT_MAX, NULL);
}

static int iterator_prepare(struct bpf_program *program, struct bpf_prog_load_opts *load, long id)
{
	load->attach_prog_fd = 0;
	load->attach_btf_id = id;
	return 0;
}

static int iterator_attach(const struct bpf_program *program, long id, struct bpf_link **link)
{
	*link = bpf_program__attach_iter(program, NULL);
	return *link ? 0 : -errno;
}

/* libbpf's own handler would read the whole BTF once more, only to find this id. */
static void handle_task_iterator(int id)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .cookie = id,
		    .prog_setup_fn = iterator_set_up, .prog_prepare_load_fn = iterator_prepare,
		    .prog_attach_fn = iterator_attach);

	libbpf_register_prog_handler("iter/task", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, &handler);
}

/*
 * Unless it is given a path, libbpf looks in the modules' BTF for each type that this kernel lacks.
 * That takes CAP_SYS_ADMIN, and libbpf 1.1 gives up without it.
 */
const struct bpf_object_open_opts *btf_open_options(void)
{
	static struct bpf_object_open_opts options = { .sz = sizeof(options) };
	static char subset_path[32];
	int fd, task_iterator = 0;

	if (options.btf_custom_path)
		return &options;
	fd = btf_subset_open(whole_path, &task_iterator);
	snprintf(subset_path, sizeof(subset_path), "/proc/self/fd/%d", fd);
	options.btf_custom_path = fd >= 0 ? subset_path : whole_path;
	if (task_iterator > 0 && !from_file)
		handle_task_iterator(task_iterator);
	return &options;
}

bool btf_has_name(const char *name)
{
	struct btf *types = btf__parse(btf_open_options()->btf_custom_path, NULL);
	bool found = types && btf__find_str(types, name) > 0;

	btf__free(types);
	return found;
}
