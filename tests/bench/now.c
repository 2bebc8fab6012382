/* Prints the monotonic clock in ns, which busybox's date cannot. */
#include <stdio.h>
#include <time.h>

int main(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	printf("%lld\n", time.tv_sec * 1000000000LL + time.tv_nsec);
	return 0;
}
