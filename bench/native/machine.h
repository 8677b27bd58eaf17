// Measures one core's peak rates of arithmetic, and its bandwidth.
#ifndef ULNA_BENCH_MACHINE_H
#define ULNA_BENCH_MACHINE_H

#include "backends/cpu/kernels/table.h"

// Does some work, and returns how much: operations, or bytes.
typedef double workload(const void *argument);

typedef struct byte_span {
    const char *bytes;
    size_t size;
} byte_span;

typedef struct peak_loops {
    workload *floats;
    workload *integers;
    workload *read; // A byte_span.
} peak_loops;

// Per second. A multiply-add is two operations.
typedef struct machine_limits {
    double float_operations;
    double integer_operations;
    double cache_bytes; // From the last level.
    double memory_bytes;
} machine_limits;

// The best rate of many short tries, which is the one least disturbed by other work.
double best_rate(workload *work, const void *argument);

// Chooses kernels as the library would, and prints the limits. Exits on failure.
machine_limits measure_machine(ulna_kernels *out_kernels);

// Aligned memory full of small numbers, whether it is read as floats or as integers. Exits on
// failure.
char *make_operand(size_t bytes);

#endif
