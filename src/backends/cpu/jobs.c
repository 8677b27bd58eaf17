// Lays out a step's jobs and their memory, and runs them.
#include "backends/cpu/jobs.h"

// With fewer items than this for each, tasks would be uneven.
enum {
    MIN_TASK_ITEMS = 4
};

// Threads and temporaries start on cache lines, and so do tasks that share a row of bytes.
typedef struct planned_job {
    ulna_job job;
    int64_t tasks;
    bool splits_columns;
    char *scratch;
} planned_job;

typedef struct temporary {
    ulna_tensor *tensor;
    int64_t offset_bytes;
    const ulna_tensor *viewed; // If not NULL, the memory is this one's.
} temporary;

// The step's scratch memory holds the temporaries, and then each thread's own.
typedef struct ulna_schedule {
    planned_job *jobs;
    int job_count;
    temporary *temporaries;
    int temporary_count;
    int64_t shared_bytes;
    int64_t thread_bytes;
} ulna_schedule;

static void run_task(const void *state, int64_t index, int thread) {
    const planned_job *planned = state;
    const ulna_job *job = &planned->job;
    ulna_share share = {.end = job->items,
                        .columns = job->columns,
                        .scratch = planned->scratch + thread * job->scratch_bytes};
    if (planned->splits_columns) {
        const int64_t grains = job->columns / ULNA_LINE_BYTES;
        const int64_t end = ulna_part_start(grains, index + 1, planned->tasks) * ULNA_LINE_BYTES;
        share.first_column = ulna_part_start(grains, index, planned->tasks) * ULNA_LINE_BYTES;
        share.columns = (index + 1 < planned->tasks ? end : job->columns) - share.first_column;
    } else if (planned->tasks > 1) {
        share.first = ulna_part_start(job->items, index, planned->tasks);
        share.end = ulna_part_start(job->items, index + 1, planned->tasks);
    }
    job->work(job->state, &share);
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    const ulna_schedule *schedule = state;
    char *scratch = context->scratch;
    for (int i = 0; i < schedule->temporary_count; i++) {
        const temporary *each = &schedule->temporaries[i];
        each->tensor->data = each->viewed ? each->viewed->data : scratch + each->offset_bytes;
    }
    for (int i = 0; i < schedule->job_count; i++) {
        if (i > 0 && ulna_should_stop(context->pool->cancellation)) {
            break;
        }
        planned_job *planned = &schedule->jobs[i];
        planned->scratch = scratch + schedule->shared_bytes;
        if (planned->job.check) {
            ULNA_TRY(planned->job.check(planned->job.state, error));
        } else if (planned->tasks == 1) {
            run_task(planned, 0, 0);
        } else {
            ulna_pool_run(context->pool, run_task, planned, planned->tasks);
        }
    }
    return ULNA_OK;
}

static const ulna_tensor *largest_input(const ulna_node *node) {
    static const ulna_tensor NONE = {0};
    const ulna_tensor *largest = &NONE;
    for (int i = 0; i < node->input_count; i++) {
        const ulna_tensor *input = node->inputs[i];
        if (input && input->split && ulna_tensor_count(input) > ulna_tensor_count(largest)) {
            largest = input;
        }
    }
    return largest;
}

ulna_status ulna_jobs_plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                           ulna_jobs_adder *add, ulna_step_spec *out_step, ulna_error *error) {
    ulna_schedule *schedule;
    ULNA_TRY_NEW(schedule, context->arena, 1, error);
    ulna_jobs jobs = {
        cpu, context, context->arena, node, schedule, largest_input(node), ULNA_SPLIT_NONE};
    jobs.split = jobs.largest->split;
    ULNA_TRY(add(&jobs, node, error));
    for (const ulna_node *each = node; each != jobs.last->next; each = each->next) {
        for (int i = 0; i < each->output_count; i++) {
            if (each->outputs[i]) {
                each->outputs[i]->split = jobs.split;
            }
        }
    }
    size_t bytes;
    if (ulna_multiply_overflows(schedule->thread_bytes, (size_t)context->threads, &bytes) ||
        ulna_add_overflows(bytes, schedule->shared_bytes, &out_step->scratch_bytes)) {
        return ulna_fail(error, ULNA_OUT_OF_MEMORY, "the layer's scratch memory is too large");
    }
    out_step->run = schedule->job_count > 0 ? run : NULL;
    out_step->state = schedule;
    out_step->last = jobs.last;
    return ulna_cpu_name_step(cpu, context, out_step->run ? node->op->name : "in place", out_step,
                              error);
}

ulna_status ulna_jobs_add(ulna_jobs *jobs, const ulna_job *job, ulna_error *error) {
    ulna_schedule *schedule = jobs->schedule;
    if (job->work && job->items == 0) {
        return ULNA_OK;
    }
    planned_job planned = {.job = *job};
    if (job->state_bytes) {
        planned.job.state = ulna_arena_copy(jobs->arena, job->state, 1, job->state_bytes, error);
        if (!planned.job.state) {
            return ULNA_OUT_OF_MEMORY;
        }
    }
    const int threads = jobs->context->threads;
    const int64_t tasks = ulna_cpu_task_count_after(jobs->largest->split, job->cycles, threads);
    const int64_t grains = job->columns / ULNA_LINE_BYTES;
    const bool has_few_items = job->items < MIN_TASK_ITEMS * tasks;
    const bool follows_columns = jobs->largest->split == ULNA_SPLIT_COLUMNS && grains >= threads &&
                                 job->columns == ulna_tensor_dim(jobs->largest, -1);
    planned.splits_columns =
        tasks > 1 && (follows_columns || (has_few_items && grains > job->items));
    planned.tasks = ulna_min(follows_columns ? ulna_min(tasks, threads) : tasks,
                             planned.splits_columns ? grains : job->items);
    jobs->split = ulna_split_of(planned.tasks, planned.splits_columns);
    planned.job.scratch_bytes = ulna_round_up(job->scratch_bytes, ULNA_LINE_BYTES);
    schedule->thread_bytes = ulna_max(schedule->thread_bytes, planned.job.scratch_bytes);
    ULNA_TRY_APPEND(schedule->jobs, schedule->job_count, planned, jobs->arena, error);
    return ULNA_OK;
}

ulna_status ulna_jobs_temporary(ulna_jobs *jobs, const ulna_type *type, const ulna_shape *shape,
                                ulna_tensor **out_tensor, ulna_error *error) {
    ulna_schedule *schedule = jobs->schedule;
    ULNA_TRY(ulna_shape_check(shape, error));
    ULNA_TRY_NEW(*out_tensor, jobs->arena, 1, error);
    **out_tensor = (ulna_tensor){.type = *type, .shape = *shape};
    const temporary added = {*out_tensor, schedule->shared_bytes, NULL};
    const int64_t bytes = ulna_shape_count(shape) * ulna_element_bytes(*out_tensor);
    schedule->shared_bytes += ulna_round_up(ulna_max(bytes, 1), ULNA_LINE_BYTES);
    ULNA_TRY_APPEND(schedule->temporaries, schedule->temporary_count, added, jobs->arena, error);
    return ULNA_OK;
}

ulna_status ulna_jobs_view(ulna_jobs *jobs, const ulna_tensor *tensor, const ulna_type *type,
                           const ulna_shape *shape, ulna_tensor **out_view, ulna_error *error) {
    ulna_schedule *schedule = jobs->schedule;
    ULNA_TRY_NEW(*out_view, jobs->arena, 1, error);
    **out_view = (ulna_tensor){.type = *type, .shape = *shape};
    const temporary added = {*out_view, 0, tensor};
    ULNA_TRY_APPEND(schedule->temporaries, schedule->temporary_count, added, jobs->arena, error);
    return ULNA_OK;
}

ulna_status ulna_jobs_add_widened(ulna_jobs *jobs, const ulna_node *node, uint32_t inputs,
                                  ulna_jobs_adder *add, ulna_error *error) {
    ulna_node *twin;
    ULNA_TRY_NEW(twin, jobs->arena, 1, error);
    *twin = (ulna_node){node->op, node->attrs, node->input_count, .output_count = 1};
    ULNA_TRY_NEW(twin->inputs, jobs->arena, node->input_count + 1, error);
    twin->outputs = twin->inputs + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        ulna_tensor *input = twin->inputs[i] = node->inputs[i];
        if (input && inputs & ULNA_INPUT(i)) {
            ULNA_TRY(
                ulna_jobs_add_cast(jobs, input, ULNA_TYPE(ULNA_FLOAT32), &twin->inputs[i], error));
        }
    }
    ULNA_TRY(ulna_jobs_temporary(jobs, ULNA_TYPE(ULNA_FLOAT32), &node->outputs[0]->shape,
                                 &twin->outputs[0], error));
    ULNA_TRY(add(jobs, twin, error));
    return ulna_jobs_add_elementwise(jobs, &ulna_op_convert, NULL, twin->outputs[0], NULL,
                                     node->outputs[0], error);
}
