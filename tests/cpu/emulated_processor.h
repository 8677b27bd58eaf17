// Included before isa.c, this has a processor with AVX2 claim every later instruction set.
#ifndef ULNA_TESTS_CPU_EMULATED_PROCESSOR_H
#define ULNA_TESTS_CPU_EMULATED_PROCESSOR_H

#include <cpuid.h>

#define __builtin_cpu_supports(feature) __builtin_cpu_supports("avx2")
#define __get_cpuid_count(leaf, subleaf, eax, ebx, ecx, edx) (*(eax) = *(ebx) = ~0U)

#endif
