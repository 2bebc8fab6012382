/* With -DNAME=..., a library whose one function sleeps for 150 ms. Without, a program that loads, calls and
 * unloads one.so, and then two.so in the same place. */
#include <dlfcn.h>
#include <unistd.h>

#ifdef NAME
int NAME(void)
{
	return usleep(150000) != 0;
}
#else
static int call(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);

	return !library || ((int (*)(void))dlsym(library, name))() || dlclose(library);
}

int main(void)
{
	return call("./one.so", "one") || call("./two.so", "two");
}
#endif
