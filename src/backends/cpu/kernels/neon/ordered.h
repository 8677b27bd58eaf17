// Loads and arithmetic that are volatile, so that compilers keep them in the order written. That is
// the order in which an in-order core issues them, and one that fits a full tile in the registers.
#ifndef ULNA_KERNELS_NEON_ORDERED_H
#define ULNA_KERNELS_NEON_ORDERED_H

#include "backends/cpu/kernels/vector.h"

typedef int32_t loose_vector __attribute__((vector_size(16), aligned(1), may_alias));

ULNA_INLINE vi32 load_in_order(const void *source) {
    return *(const volatile loose_vector *)source;
}

// These take the offset in a register. Only such a load issues after a multiply in the same cycle
// of llvm-mca's Cortex-A55, and other cores take either form alike. The compiler does not know what
// they read, so it must be memory that the kernel does not write.
#define LOAD_INDEXED(name, type, instruction, registers)                                           \
    ULNA_INLINE type name(const void *base, ptrdiff_t offset) {                                    \
        type value;                                                                                \
        if (__builtin_constant_p(offset) && offset == 0) {                                         \
            __asm__ volatile(instruction ", [%1, xzr]" : registers(value) : "r"(base));            \
        } else {                                                                                   \
            __asm__ volatile(instruction ", [%1, %2]"                                              \
                             : registers(value)                                                    \
                             : "r"(base), "r"(offset));                                            \
        }                                                                                          \
        return value;                                                                              \
    }
LOAD_INDEXED(load_indexed, vi32, "ldr %q0", "=w")
LOAD_INDEXED(load_low_half, vi32, "ldr %d0", "=w")
LOAD_INDEXED(load_word, uint64_t, "ldr %0", "=r")

ULNA_INLINE vi32 load_high_half(vi32 low_half, const void *source) {
    __asm__ volatile("ld1 {%0.d}[1], [%1]" : "+w"(low_half) : "r"(source));
    return low_half;
}

// As ulna_prefetch.
ULNA_INLINE void prefetch_in_order(uintptr_t address) {
    __asm__ volatile("prfm pldl2keep, [%0]" : : "r"(address));
}

// The result of an instruction on two vectors, with lanes such as "4s".
#define IN_ORDER(name, lanes, first, second)                                                       \
    __extension__({                                                                                \
        vi32 result_;                                                                              \
        __asm__ volatile(name " %0." lanes ", %1." lanes ", %2." lanes                             \
                         : "=w"(result_)                                                           \
                         : "w"(first), "w"(second));                                               \
        result_;                                                                                   \
    })

// "add" or "sub", on integers or pointers.
#define SCALAR_IN_ORDER(name, result, first, second)                                               \
    __asm__ volatile(name " %0, %1, %2" : "=r"(result) : "r"(first), "rI"((ptrdiff_t)(second)))

ULNA_INLINE ptrdiff_t at_most_zero(ptrdiff_t value) {
    __asm__ volatile("and %0, %0, %0, asr 63" : "+r"(value));
    return value;
}

// Adds to `sum` by an instruction that multiplies two vectors.
#define ADD_IN_ORDER(name, lanes, sum, first, second)                                              \
    __asm__ volatile(name " %0.4s, %1." lanes ", %2." lanes : "+w"(sum) : "w"(first), "w"(second))

// The condition of a loop that needs the registers more than the code around it does.
#define GOES_ON(condition) __builtin_expect_with_probability(condition, 1, 0.99)

// Makes two rows into their first halves and their second halves, or back again.
ULNA_INLINE void swap_halves(vi32 first, vi32 second, vi32 *out_first, vi32 *out_second) {
    *out_first = IN_ORDER("zip1", "2d", first, second);
    *out_second = IN_ORDER("zip2", "2d", first, second);
}

#endif
