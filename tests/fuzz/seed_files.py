"""ELF files of a few kilobytes, so that most mutations hit something that is parsed."""

import lzma
import subprocess
import zlib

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
void _PyEval_EvalFrameDefault(void) { __asm__(".byte 15, 0x84; .long cold - . - 4"); }
__attribute__((used)) static void cold(void) {}
const char *_Py_Executors_InvalidateAll(void) { return "JIT %s (%d)"; }
"""

PYPY_TYPES = """member0 ?
member1 GcStruct rpy_string { hash, chars }
member2 GcStruct pypy.interpreter.eval.Code { super, inst_co_name }
member3 GcStruct pypy.interpreter.pycode.PyCode { super, inst__vmprof_unique_id, inst_co_code, \
inst_co_filename, inst_co_firstlineno, inst_co_lnotab, inst_space }
member4 GcStruct rpython.rlib.rvmprof.rvmprof.WeakCodeObjectList { super, inst_handles }
member5 GcStruct pypy.interpreter.executioncontext.ExecutionContext { super, inst_topframeref }
member6 GcStruct pypy.interpreter.pyframe.PyFrame { super, vable_token, inst_f_backref, \
inst_last_instr, inst_pycode }
member7 GcStruct pypy.objspace.std.frame.StdObjSpaceFrame { super }
member8 GcStruct JitVirtualRef { super, virtual_token, forced }
member9 GcStruct JITFRAME { jf_frame_info }
"""

# The type on line N has the id 8 * N.
PYPY = r"""
#define KEPT static __attribute__((used))
KEPT char version[] = "\0" "3.9.16 (a)\n[PyPy 7.3.11 with";
KEPT struct { long n; int ids[10]; } ids = { 10, { 0, 8, 16, 24, 32, 40, 48, 56, 64, 72 } };
KEPT void *threads[4] = { (void *)-1, 0, threads, threads };
KEPT long string[3] = { 8 };
KEPT void *code[7] = { (void *)24, string, (void *)4, string, string, (void *)1, string };
KEPT void *weak[2] = { 0, code };
KEPT void *handles[18] = { 0, (void *)16, [2 ... 17] = weak };
KEPT void *list[2] = { (void *)(1L << 32 | 32), handles };
KEPT const char *record[] = { "rpython_jit_a.c", "__vmprof_eval_vmprof", "rpython_memory_gc.c" };
KEPT long codemap, gil;
__thread long state[8];
void rpython_startup_code(void) {}
void pypy_setup_home(void)
{
#ifdef __x86_64__
    __asm__(".rept 2; mov $7, %eax; lea codemap(%rip), %rdx; mov (%rdx,%rax,8), %rcx;"
            "test %rcx, %rcx; lock cmpxchg %rdx, gil(%rip); lea record(%rip), %rax; .endr");
#endif
}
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


def pypy(directory):
    """All that pybpf looks for in the tens of megabytes of a real one."""
    stream = b"\x78\xda" + zlib.compress(PYPY_TYPES.encode(), level=0)[2:]
    members = f"long n; unsigned char bytes[{len(stream)}];"
    types = (
        f"KEPT struct {{ {members} }} types = {{ {len(stream)}, {{ {str(list(stream))[1:-1]} }} }};"
    )
    return link(directory, PYPY + types, "-s")
