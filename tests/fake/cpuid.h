/* Stands in front of the compiler's <cpuid.h>, so that the fake kernel can say what the CPU is. */
#ifndef FAKE_CPUID_H
#define FAKE_CPUID_H

#include_next <cpuid.h>

int fake_cpuid(unsigned leaf, unsigned *eax, unsigned *ebx, unsigned *ecx, unsigned *edx);
#define __get_cpuid fake_cpuid

#endif
