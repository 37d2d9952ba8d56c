#include "runtime/cpython/recognise.h"

#include <stdio.h>
#include <string.h>

#include "binary/arm64.h"
#include "runtime/cpython/asyncio.h"
#include "runtime/cpython/build.h"
#include "runtime/cpython/gc.h"
#include "runtime/cpython/jit.h"

#define COOKIE "xdebugpy"
#define RODATA_MAX (64 << 20)

/* Up to 3.10 no symbol holds the version, but each release added some. Newest first. */
static const struct code_mark {
	const char *symbol;
	uint32_t major, minor;
} ranges[] = {
	{ "Py_NewRef", 3, 10 },
	{ "PyFrame_GetBack", 3, 9 },
	{ "PyConfig_InitPythonConfig", 3, 8 },
	{ "PyContext_New", 3, 7 },
	{ "PyOS_FSPath", 3, 6 },
	{ "PyCoro_New", 3, 5 },
	{ "PyMem_RawMalloc", 3, 4 },
	{ "PyString_FromString", 2, 7 },
};

struct symbols {
	const struct elf_file *file;
	unsigned int table;
};

static uint64_t address_of(const struct symbols *symbols, const char *name)
{
	GElf_Sym symbol;

	return elf_symbol(symbols->file, symbols->table, name, &symbol) ? symbol.st_value : 0;
}

/* The micro version in the PY_VERSION string, or -1. */
static int find_micro(const struct elf_file *file, uint32_t major, uint32_t minor)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section(file, ".rodata", &header);
	Elf_Data *data = section && header.sh_size < RODATA_MAX ? elf_rawdata(section, NULL) : NULL;
	char prefix[16], rest[8];
	size_t length = snprintf(prefix, sizeof(prefix), "%u.%u.", major, minor);
	const char *at, *end;

	if (!data || !data->d_buf || data->d_size < sizeof(rest))
		return -1;
	at = data->d_buf;
	end = at + data->d_size - sizeof(rest);
	while ((at = memmem(at, end - at, prefix, length))) {
		size_t digits;

		at += length;
		snprintf(rest, sizeof(rest), "%.*s", (int)sizeof(rest) - 1, at);
		digits = strspn(rest, "0123456789");
		if (digits && digits < 3 && strchr("+abr", rest[digits]))
			return (int)strtol(rest, NULL, 10);
	}
	return -1;
}

/* PY_VERSION_HEX, with 0xff for a micro version that is not known; or 0. */
static uint32_t find_version(const struct symbols *symbols)
{
	uint64_t address = address_of(symbols, "Py_Version");
	uint32_t version = 0;

	if (address) {
		elf_read(symbols->file, address, &version, sizeof(version));
		return version;
	}
	for (const struct code_mark *mark = ranges; mark < ranges + ARRAY_SIZE(ranges); mark++)
		if (address_of(symbols, mark->symbol))
			return mark->major << 24 | mark->minor << 16 |
			       (find_micro(symbols->file, mark->major, mark->minor) & 0xff) << 8 |
			       0xf0;
	return 0;
}

static void spell_version(uint32_t version, char *text, size_t size)
{
	static const char *const levels[16] = { [0xa] = "a", [0xb] = "b", [0xc] = "rc" };
	const char *level = levels[version >> 4 & 0xf];
	size_t used = snprintf(text, size, "%u.%u", version >> 24, version >> 16 & 0xff);

	if ((version >> 8 & 0xff) != 0xff)
		used += snprintf(text + used, size - used, ".%u", version >> 8 & 0xff);
	if (level)
		snprintf(text + used, size - used, "%s%u", level, version & 0xf);
}

/* Finds _PyRuntime and the version. A program that links CPython in need not export its symbols. */
static bool identify(const struct elf_file *file, uint64_t *anchor, struct cpython_build *build)
{
	struct symbols symbols = { file, SHT_DYNSYM };
	GElf_Shdr section, dynamic;
	bool has_section = elf_section(file, ".PyRuntime", &section);
	bool is_static = !elf_section(file, ".dynsym", &dynamic);

	if (is_static || (has_section && !address_of(&symbols, "PyCode_Type")))
		symbols.table = SHT_SYMTAB;
	if (address_of(&symbols, "PyCode_Type") && address_of(&symbols, "Py_GetVersion")) {
		*anchor = address_of(&symbols, "_PyRuntime");
		build->version = find_version(&symbols);
	} else if (has_section) {
		*anchor = section.sh_addr;
	} else {
		return false;
	}

	if (*anchor && (!build->version || build->version >> 16 >= (0x300 | CPYTHON_EXPORTS_SINCE)))
		elf_read(file, *anchor, &build->exports, sizeof(build->exports));
	if (!build->version &&
	    !memcmp(build->exports.cookie, COOKIE, sizeof(build->exports.cookie)))
		build->version = build->exports.version;
	return true;
}

static bool exports_are_sound(const struct cpython_build *build)
{
	const struct cpython_exports *exports = &build->exports;

	return !memcmp(exports->cookie, COOKIE, sizeof(exports->cookie)) &&
	       exports->version == build->version && exports->free_threaded <= 1;
}

/* Whatever is linked with glibc asks for versions of its symbols. */
static bool is_linked_with_musl(const struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section(file, ".dynstr", &header);
	Elf_Data *data = section && header.sh_size < RODATA_MAX ? elf_getdata(section, NULL) : NULL;

	return data && data->d_buf && memmem(data->d_buf, data->d_size, "libc.", strlen("libc.")) &&
	       !memmem(data->d_buf, data->d_size, "GLIBC_", strlen("GLIBC_"));
}

/* The rows of this one come from the headers alone: no build of it is at hand for the tests. */
static bool is_tested(const struct cpython_release *release)
{
	return !(release->minor == 15 && release->free_threaded);
}

#define refuse(interpreter, ...)                                                                   \
	(void)snprintf((interpreter)->problem, sizeof((interpreter)->problem), __VA_ARGS__)

static void derive_layout(struct interpreter *interpreter, struct cpython_build *build)
{
	const char *unsound;
	bool untested;

	build->release.minor = build->version >> 16 & 0xff;
	if (build->release.minor >= CPYTHON_EXPORTS_SINCE) {
		if (!exports_are_sound(build))
			return refuse(interpreter,
				      "its debug offsets are corrupt: their header does not match");
		build->release.free_threaded = build->exports.free_threaded;
	}
	if (build->release.free_threaded)
		interpreter->traits |= TRAIT_FREE_THREADED;

	interpreter->layout.kind = RUNTIME_CPYTHON;
	unsound = cpython_layout_derive(build, &interpreter->layout.cpython, &untested);
	interpreter->started = unsound ? 0 : interpreter->layout.cpython.runtime_interpreters;
	asyncio_layout_derive(build, &interpreter->layout.cpython, &interpreter->layout.asyncio);
	cpython_latency_derive(build, &interpreter->layout.latency);
	if (unsound && untested)
		refuse(interpreter,
		       "it is newer than this pybpf, and its debug offsets for %s make no sense to it",
		       unsound);
	else if (unsound)
		refuse(interpreter, "its debug offsets are corrupt: those for %s make no sense",
		       unsound);
	else if (untested || !is_tested(&build->release))
		interpreter->traits |= TRAIT_UNTESTED;
}

bool cpython_recognise(const struct elf_file *file, struct interpreter *interpreter)
{
	struct cpython_build *build = (struct cpython_build *)interpreter->notes;

	if (!identify(file, &interpreter->anchor, build))
		return false;
	if (build->version)
		spell_version(build->version, interpreter->version, sizeof(interpreter->version));
	else
		strcpy(interpreter->version, "?");

	if (build->version >> 16 >= (0x300 | CPYTHON_EXPORTS_SINCE))
		interpreter->traits |= cpython_jit_traits(file);
	/* From 3.13 the collector sets its flag by compare-and-swap. */
	if (build->version >> 16 >= 0x30d && arm64_needs_exclusive_stores(file))
		interpreter->traits |= TRAIT_EXCLUSIVE_STORES;
	build->musl = is_linked_with_musl(file);
	build->jit = !!(interpreter->traits & TRAIT_JIT);

	if (!elf_is_native(file))
		refuse(interpreter, "it is a %s program",
		       file->header.e_ident[EI_CLASS] == ELFCLASS32 ? "32-bit" : "foreign");
	else if (!build->version)
		refuse(interpreter, "it only looks like Python: its file gives no version");
	else if (build->version >> 24 != 3 || (build->version >> 16 & 0xff) < CPYTHON_OLDEST)
		refuse(interpreter, "that version is not supported, only 3.%d and later",
		       CPYTHON_OLDEST);
	else if (!interpreter->anchor)
		refuse(interpreter, "it only looks like Python: it has no _PyRuntime");
	else
		derive_layout(interpreter, build);
	if (!*interpreter->problem)
		interpreter->anchor_pointer = elf_got_entry(file, "_PyRuntime");
	return true;
}

/* The layout comes from the file, so that no process can spoil it for others that run the same. */
int cpython_check(const struct instance *instance, struct error *error)
{
	const struct cpython_build *build = cpython_build(instance->interpreter);
	struct cpython_build live = *build;
	struct cpython_layout layout;
	bool untested;

	/* Unreadable or empty is what a library is like while it is being loaded. */
	if (build->release.minor < CPYTHON_EXPORTS_SINCE ||
	    memory_read(&instance->memory, instance->anchor, &live.exports, sizeof(live.exports)) ||
	    !(live.exports.version | live.exports.offsets[0] | live.exports.cookie[0]))
		return 0;
	if (!exports_are_sound(&live) || cpython_layout_derive(&live, &layout, &untested) ||
	    memcmp(&layout, &instance->interpreter->layout.cpython, sizeof(layout)))
		return error_set(
			error, -EINVAL,
			"its debug offsets are corrupt: those in memory differ from its file's");
	return 0;
}
