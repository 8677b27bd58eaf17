// What the parts of the CPU back end share.
#ifndef ULNA_BACKENDS_CPU_CPU_H
#define ULNA_BACKENDS_CPU_CPU_H

#include "backends/cpu/kernels/table.h"
#include "backends/fusion.h"
#include "base/arithmetic.h"

typedef struct ulna_cpu {
    ulna_memory *memory;
    ulna_kernels kernels;
    int64_t l1_bytes; // Of one core.
    int64_t l2_bytes;
    bool allows_halves;                               // The option fp16.
    const struct ulna_shared_filter **shared_filters; // A list that grows while a model compiles.
} ulna_cpu;

typedef ulna_status ulna_cpu_supports(const ulna_cpu *cpu, const ulna_node *node,
                                      ulna_error *reason);

// How the back end runs one operator. The functions are those of ulna_backend.
typedef struct ulna_cpu_operator {
    ulna_cpu_supports *supports; // NULL if it takes every node.
    ulna_status (*compile)(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error); // Optional.
    ulna_status (*plan)(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error);
} ulna_cpu_operator;

// How many tasks to cut work of about `cycles` into: one if it is too small to share, else a
// multiple of the threads, and enough that a slow core holds no one up for long.
int64_t ulna_cpu_task_count(double cycles, int threads);

// The same for work on an input that is split so. Reading another core's part is slow enough that
// far less is worth sharing.
int64_t ulna_cpu_task_count_after(ulna_split split, double cycles, int threads);

static inline ulna_split ulna_split_of(int64_t tasks, bool is_by_columns) {
    return tasks <= 1 ? ULNA_SPLIT_NONE : is_by_columns ? ULNA_SPLIT_COLUMNS : ULNA_SPLIT_ROWS;
}

// Whether a tensor is so large that a step does well to ask for its parts before it needs them.
static inline bool ulna_is_uncached(const ulna_cpu *cpu, const ulna_tensor *tensor) {
    return (int64_t)ulna_tensor_bytes(tensor) > 2 * cpu->l2_bytes;
}

// Whether it is so much larger that this pays even if the step must stop to ask.
static inline bool ulna_is_far_from_cached(const ulna_cpu *cpu, const ulna_tensor *tensor) {
    return (int64_t)ulna_tensor_bytes(tensor) > 8 * cpu->l2_bytes;
}

// value / divisor, for value >= 0. Divisions are much of the cost of a small step, where most of
// them would give 0.
static inline int64_t ulna_quotient(int64_t value, int64_t divisor) {
    return value < divisor ? 0 : value / divisor;
}

// Where part `index` starts, of `count` nearly equal parts of `total`.
static inline int64_t ulna_part_start(int64_t total, int64_t index, int64_t count) {
    return count == 1 ? total * index : total / count * index + total % count * index / count;
}

// The same, at a multiple of `unit`.
static inline int64_t ulna_part_start_by(int64_t total, int64_t unit, int64_t index,
                                         int64_t count) {
    return ulna_min(ulna_part_start(ulna_divide_up(total, unit), index, count) * unit, total);
}

// Sets the step's kernel to "`name` ISA".
ulna_status ulna_cpu_name_step(const ulna_cpu *cpu, const ulna_plan_context *context,
                               const char *name, ulna_step_spec *step, ulna_error *error);

#endif
