"""ELF files of a few kilobytes, so that most mutations hit something that is parsed."""

import lzma
import subprocess

from support.pythons import Python

LIBRARY = r"""
extern int outside(void *);
static inline __attribute__((always_inline)) int inner(int *n) { return outside(n) + 1; }
static inline __attribute__((always_inline)) int middle(int n) { return inner(&n) * inner(0); }
int plain(int n) { return middle(n) + 2; }
int realigned(int n) { _Alignas(64) char a[64]; char b[n]; return outside(a) + outside(b); }
static void undo(int *n) { outside(n); }
int guarded(void) { int n __attribute__((cleanup(undo))) = 0; return outside(&n); }
__asm__(".text; .type bare, %function; bare: .fill 600, 1, 0x55; .size bare, 600");
"""

INTERPRETER = r"""
char PyCode_Type[8], Py_NewRef[8];
const char *Py_GetVersion(void) { __asm__(".fill 200"); return "3.10.12+"; }
const char *_Py_Executors_InvalidateAll(void) { return "JIT %s (%d)"; }
"""

EXPORTS = """import ctypes
runtime = ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime")
print(sys.hexversion, *ctypes.string_at(ctypes.addressof(runtime), 1024))"""


def link(directory, source, *flags):
    directory.mkdir(exist_ok=True)
    small = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=64,-z,common-page-size=64"
    command = ["cc", "-O2", "-shared", "-fPIC", "-nostdlib", small, "-Wl,--build-id,-soname,a.so"]
    command += [*flags, "-xc", "-", "-o", "a.so"]
    subprocess.run(command, input=source, text=True, cwd=directory, check=True)
    return (directory / "a.so").read_bytes()


def objcopy(directory, *flags):
    subprocess.run(["objcopy", *flags, "a.so", "b.so"], cwd=directory, check=True)
    return (directory / "b.so").read_bytes()


def libraries(directory):
    yield link(directory, LIBRARY, "-gdwarf-4", "-fno-omit-frame-pointer")
    whole = link(directory, LIBRARY, "-gdwarf-5", "-fexceptions")
    yield whole
    yield objcopy(directory, "--compress-debug-sections")

    symbols = objcopy(directory, "--strip-debug")
    yield symbols[:40] + bytes(8) + symbols[48:60] + bytes(4) + symbols[64:]  # no sections
    (directory / "mini").write_bytes(lzma.compress(symbols, check=lzma.CHECK_NONE, preset=0))
    (directory / "alt").write_bytes(b"/usr/lib/debug/.dwz/a\0\x12\x34")
    yield objcopy(
        directory,
        *("--strip-all", "--remove-section=.note.gnu.build-id", "--add-gnu-debuglink=a.so"),
        *("--add-section=.gnu_debugdata=mini", "--add-section=.gnu_debugaltlink=alt"),
    )


def interpreters(directory):
    """What pybpf looks at in CPython, with the debug offsets of real ones."""
    yield link(directory, INTERPRETER + "char _PyRuntime[8] = {1};", "-s")
    for name in ("3.11", "3.13", "3.14t", "3.15"):
        version, *exports = Python(name).output(EXPORTS).split()
        runtime = '__attribute__((section(".PyRuntime"))) unsigned char _PyRuntime[] = {%s};'
        source = INTERPRETER + f"long Py_Version = {version};" + runtime % ",".join(exports)
        yield link(directory, source, "-s")
    yield link(directory, source, "-fvisibility=hidden")
    yield link(directory, source, "-fvisibility=hidden", "-s")
