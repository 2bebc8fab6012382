/* Prints the instructions that one PAPI_read of one counter takes. PAPI is loaded at run time, so that
 * its headers need not be at hand for the board. */
#include <dlfcn.h>
#include <stdio.h>

#define CALL(name, ...) ((int (*)())dlsym(library, "PAPI_" #name))(__VA_ARGS__)

int main(void)
{
	enum { VERSION = 7 << 24, DOMAIN_USER_AND_KERNEL = 3 };
	void *library = dlopen("libpapi.so.7.0", RTLD_NOW);
	long long before = 0, after = 0;
	int set = -1;

	if (!library || CALL(library_init, VERSION) != VERSION ||
	    CALL(set_domain, DOMAIN_USER_AND_KERNEL) || CALL(create_eventset, &set) ||
	    CALL(add_named_event, set, "PAPI_TOT_INS") || CALL(start, set))
		return 1;
	int (*read)(int, long long *) = (int (*)(int, long long *))dlsym(library, "PAPI_read");
	for (int warm = 0; warm < 2; warm++) {
		read(set, &before);
		read(set, &after);
	}
	printf("%lld\n", after - before);
	return 0;
}
