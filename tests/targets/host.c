/* A program that is not Python but runs one: linked in, or with -DLATE, loaded after a while. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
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
