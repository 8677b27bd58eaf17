// A step made of jobs that run one after another, each shared among the threads.
#ifndef ULNA_BACKENDS_CPU_JOBS_H
#define ULNA_BACKENDS_CPU_JOBS_H

#include "backends/cpu/cast.h"
#include "ops/element.h"

// One task's part of a job.
typedef struct ulna_share {
    int64_t first;
    int64_t end;
    int64_t first_column;
    int64_t columns;
    void *scratch; // The thread's own.
} ulna_share;

// Work on `items` that do not depend on each other.
typedef struct ulna_job {
    void (*work)(const void *state, const ulna_share *share);
    // Instead of `work`, for what can fail. It runs once, on the calling thread.
    ulna_status (*check)(const void *state, ulna_error *error);
    const void *state;
    size_t state_bytes; // If not 0, the job gets a copy of the state.
    int64_t items;
    int64_t columns; // If not 0, too few items may be shared by ranges of their columns.
    double cycles;   // In all.
    int64_t scratch_bytes;
} ulna_job;

// Among a job's fields, gives it a copy of a local variable.
#define ULNA_STATE(variable) .state = &(variable), .state_bytes = sizeof(variable)

typedef struct ulna_jobs {
    const ulna_cpu *cpu;
    const ulna_plan_context *context;
    ulna_arena *arena;
    ulna_node *last; // The last node whose work the jobs do.
    struct ulna_schedule *schedule;
    const ulna_tensor *largest; // Of the first node's inputs. Jobs are split as it is, if they can.
    ulna_split split;           // That of the last job.
} ulna_jobs;

// Adds the jobs that do a node's work. The node may be one that is in no graph.
typedef ulna_status ulna_jobs_adder(ulna_jobs *jobs, ulna_node *node, ulna_error *error);

// Makes a step of the jobs that `add` adds.
ulna_status ulna_jobs_plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                           ulna_jobs_adder *add, ulna_step_spec *out_step, ulna_error *error);

// Defines `ulna_cpu_NAME`, whose plan is the jobs of the function `add_NAME`.
#define ULNA_DEFINE_CPU_OPERATOR(name, supports, compile)                                          \
    static ulna_status plan_##name(const ulna_cpu *cpu, ulna_node *node,                           \
                                   const ulna_plan_context *context, ulna_step_spec *out_step,     \
                                   ulna_error *error) {                                            \
        return ulna_jobs_plan(cpu, node, context, add_##name, out_step, error);                    \
    }                                                                                              \
    const ulna_cpu_operator ulna_cpu_##name = {supports, compile, plan_##name}

// The job runs after all those added before it have ended.
ulna_status ulna_jobs_add(ulna_jobs *jobs, const ulna_job *job, ulna_error *error);

// A tensor that has data while the step runs, for one job to leave results to another.
ulna_status ulna_jobs_temporary(ulna_jobs *jobs, const ulna_type *type, const ulna_shape *shape,
                                ulna_tensor **out_tensor, ulna_error *error);

// The memory of `tensor`, seen with another type and shape of the same size.
ulna_status ulna_jobs_view(ulna_jobs *jobs, const ulna_tensor *tensor, const ulna_type *type,
                           const ulna_shape *shape, ulna_tensor **out_view, ulna_error *error);

// Adds the work of an elementwise operator, which the back end must support and which needs no
// table. `second` may be NULL, and `target` may be an operand.
ulna_status ulna_jobs_add_elementwise(ulna_jobs *jobs, const ulna_op *op, void *attrs,
                                      ulna_tensor *first, ulna_tensor *second, ulna_tensor *target,
                                      ulna_error *error);

// An elementwise operator whose first operand is the result of the one before.
typedef struct ulna_link {
    const ulna_op *op;
    const void *attrs;
    ulna_tensor *second; // May be NULL.
    ulna_type type;      // Of the result, which has the target's shape.
} ulna_link;

// The same for up to eight operators, in one pass.
ulna_status ulna_jobs_add_chain(ulna_jobs *jobs, ulna_tensor *first, const ulna_link *links,
                                int count, ulna_tensor *target, ulna_error *error);

// Whether the next function can make a float type of the tensor.
bool ulna_cpu_casts_to_floats(const ulna_tensor *tensor);

// Gives the tensor itself if it has the type, else a temporary that it is converted to.
ulna_status ulna_jobs_add_cast(ulna_jobs *jobs, ulna_tensor *tensor, const ulna_type *type,
                               ulna_tensor **out_tensor, ulna_error *error);

// Runs a node of float16 or bfloat16 as a twin of float32, between conversions. `inputs` has the
// ULNA_INPUT bit of each input to widen.
ulna_status ulna_jobs_add_widened(ulna_jobs *jobs, const ulna_node *node, uint32_t inputs,
                                  ulna_jobs_adder *add, ulna_error *error);

#endif
