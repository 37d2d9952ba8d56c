/* A program that is not Python but runs one: linked in, or with -DLATE, loaded after a while. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

int Py_BytesMain(int argc, char **argv);

#ifdef COPY
/* Built as a fixed program, this gives it a copy of the runtime's state, as Nuitka's have. */
extern char _PyRuntime[];
char *runtime_state(void)
{
	return _PyRuntime;
}
#endif

int main(int argc, char **argv)
{
#ifdef UNUSED
	if (!dlopen(UNUSED, RTLD_LAZY))
		return fprintf(stderr, "%s\n", dlerror());
#endif
#ifdef PAUSE
	/* The first step of a start, which fills in a part of the state. It returns a PyStatus. */
	struct status {
		long words[4];
	} _PyRuntime_Initialize(void);

	_PyRuntime_Initialize();
	puts("loaded");
	fflush(stdout);
	getchar();
#endif
#ifdef LATE
	int (*run)(int, char **);
	void *library;

	/* Long enough to have been sampled, and written off as no Python. */
	while (clock() < CLOCKS_PER_SEC / 10)
		;
	library = dlopen(LATE, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		return fprintf(stderr, "%s\n", dlerror());
	run = dlsym(library, "Py_BytesMain");
	return run(argc, argv);
#else
	return Py_BytesMain(argc, argv);
#endif
}
