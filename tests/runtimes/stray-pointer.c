/* For RISC-V. Sleeps while the register of the frame pointer points into a page that was never
 * touched, as it may in code without frame pointers. Prints whether that page is then resident. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { PAGE = 4096, NAPS = 5, NAP_NANOSECONDS = 2000000 };

static void nap_with_frame_pointer(const char *pointer)
{
	const struct timespec length = { .tv_nsec = NAP_NANOSECONDS };

#ifdef __riscv
	__asm__ volatile("mv s0, %0; mv a0, %1; li a1, 0; li a7, %2; ecall"
	                 :
	                 : "r"(pointer), "r"(&length), "i"(SYS_nanosleep)
	                 : "s0", "a0", "a1", "a7", "memory");
#else
	(void)pointer;
	nanosleep(&length, NULL);
#endif
}

int main(void)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char state;

	if (page == MAP_FAILED)
		return 1;
	for (int nap = 0; nap < NAPS; nap++)
		nap_with_frame_pointer(page + PAGE / 2);
	if (mincore(page, PAGE, &state) != 0)
		return 1;
	puts(state & 1 ? "resident" : "untouched");
	return 0;
}
