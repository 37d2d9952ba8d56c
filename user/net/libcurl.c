#include "net/libcurl.h"

#include <dlfcn.h>

struct libcurl libcurl;

#ifdef LIBCURL_LINKED_IN

#define TAKE(name) libcurl.name = curl_##name;

static bool find_functions(void)
{
	LIBCURL_FUNCTIONS(TAKE)
	return true;
}

#else

#define LOOK_UP(name) &&(libcurl.name = dlsym(library, "curl_" #name))

static bool find_functions(void)
{
	void *library = dlopen("libcurl.so.4", RTLD_LAZY);

	return library LIBCURL_FUNCTIONS(LOOK_UP);
}

#endif

int libcurl_load(struct error *error)
{
	static bool loaded;

	if (loaded)
		return 0;
	if (!find_functions())
		return error_set(error, -ELIBACC,
				 "cannot load libcurl: %s\n"
				 "Install libcurl 7.84 or later, or use the static binary.",
				 dlerror());
	if (libcurl.global_init(CURL_GLOBAL_DEFAULT))
		return error_set(error, -ELIBBAD, "cannot start libcurl");
	loaded = true;
	return 0;
}
