/* Exports what CPython does, and is nothing of the kind. It needs no libc, of either word size. */
char _PyRuntime[4096] = "not the cookie", PyCode_Type[8] = "x";

#ifdef VERSION
const unsigned long Py_Version = VERSION;
#endif

void Py_GetVersion(void)
{
}

void _start(void)
{
	for (;;)
		;
}
