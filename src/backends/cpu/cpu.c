// The CPU back end: hands each node to its operator's implementation.
#include "backends/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/channels_first.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/product/shared_filters.h"
#include "backends/cpu/product/short_floats.h"
#include "backends/traits.h"
#include "ops/indexing.h"
#include "ops/pool.h"
#include "ops/sample.h"
#include "passes/rules.h"

// Sharing a job costs about a microsecond, and moves its data between the cores' caches.
enum {
    MIN_TASK_CYCLES = 6000,
    LONG_TASK_CYCLES = 100000,
    MAX_TASKS_PER_THREAD = 8,
    REMOTE_SLOWDOWN = 8 // Of light work on data that is in another core's cache.
};
// A cancelled run ends between tasks, so even one thread cuts a huge step into many.
enum {
    MAX_TASK_CYCLES = 1 << 26,
    MAX_HUGE_TASKS_PER_THREAD = 1 << 16
};
// Where the system does not say.
enum {
    DEFAULT_L1_BYTES = 32 << 10,
    DEFAULT_L2_BYTES = 512 << 10
};

int64_t ulna_cpu_task_count(double cycles, int threads) {
    const double thread_cycles = cycles / threads;
    const double huge_tasks = ceil(thread_cycles / MAX_TASK_CYCLES);
    if (huge_tasks > MAX_TASKS_PER_THREAD) {
        return threads * (int64_t)fmin(huge_tasks, MAX_HUGE_TASKS_PER_THREAD);
    }
    if (threads == 1) {
        return 1;
    }
    if (thread_cycles < MIN_TASK_CYCLES) {
        return ulna_max((int64_t)(cycles / MIN_TASK_CYCLES), 1);
    }
    return threads * (int64_t)fmin(ceil(thread_cycles / LONG_TASK_CYCLES), MAX_TASKS_PER_THREAD);
}

int64_t ulna_cpu_task_count_after(ulna_split split, double cycles, int threads) {
    const int64_t gathering = split ? ulna_cpu_task_count(cycles * REMOTE_SLOWDOWN, threads) : 1;
    return ulna_max(ulna_cpu_task_count(cycles, threads), gathering < threads ? 1 : threads);
}

ulna_status ulna_cpu_name_step(const ulna_cpu *cpu, const ulna_plan_context *context,
                               const char *name, ulna_step_spec *step, ulna_error *error) {
    char *text;
    const size_t bytes = strlen(name) + strlen(cpu->kernels.isa) + 2;
    ULNA_TRY_NEW(text, context->arena, bytes, error);
    snprintf(text, bytes, "%s %s", name, cpu->kernels.isa);
    step->kernel = text;
    return ULNA_OK;
}

static ulna_status select_kernels(const ulna_options *options, ulna_kernels *out_kernels,
                                  ulna_error *error) {
    const char *cap = ulna_options_get(options, "isa");
    cap = cap ? cap : getenv("ULNA_ISA");
    return ulna_kernels_select(cap && *cap ? cap : NULL, out_kernels, error);
}

ulna_byte_products ulna_cpu_byte_products(const ulna_options *options) {
    ulna_kernels kernels;
    if (select_kernels(options, &kernels, NULL) != ULNA_OK) {
        return ULNA_PRODUCTS_WIDENED;
    }
    if (kernels.features &
        (ULNA_FEATURE_AVX_VNNI | ULNA_FEATURE_AVX512_VNNI | ULNA_FEATURE_DOTPROD)) {
        return ULNA_PRODUCTS_DOT;
    }
    for (int i = 0; i < kernels.gemm_count; i++) {
        if (kernels.gemms[i]->needs_small_pairs) {
            return ULNA_PRODUCTS_PAIRED;
        }
    }
    return ULNA_PRODUCTS_WIDENED;
}

static ulna_status open_cpu(const ulna_options *options, ulna_memory *memory, void **out_backend,
                            ulna_error *error) {
    const ulna_caches caches = ulna_processor_caches();
    ulna_cpu settings = {.memory = memory,
                         .l1_bytes = caches.l1_bytes ? caches.l1_bytes : DEFAULT_L1_BYTES,
                         .l2_bytes = caches.l2_bytes ? caches.l2_bytes : DEFAULT_L2_BYTES,
                         .allows_halves = ulna_options_flag(options, "fp16")};
    ULNA_TRY(select_kernels(options, &settings.kernels, error));

    struct {
        ulna_cpu cpu;
        const struct ulna_shared_filter *shared_filters;
    } * state;
    ULNA_TRY_ALLOCATE(state, memory, 1, error);
    state->cpu = settings;
    state->cpu.shared_filters = &state->shared_filters;
    state->shared_filters = NULL;
    *out_backend = &state->cpu;
    return ULNA_OK;
}

static void close_cpu(void *backend) {
    ulna_cpu *cpu = backend;
    ulna_memory_free(cpu->memory, cpu);
}

static ulna_status supports(void *backend, const ulna_node *node, ulna_error *reason) {
    const ulna_cpu_operator *implementation = ulna_cpu_operator_for(node);
    if (!implementation) {
        return ulna_fail(reason, ULNA_UNSUPPORTED, "no kernel for %s", node->op->name);
    }
    return implementation->supports ? implementation->supports(backend, node, reason) : ULNA_OK;
}

static size_t measure(void *backend, const ulna_node *node) {
    return ulna_cpu_is_plain_product(node) || ulna_find_shared_filter(backend, node)
               ? 0
               : ulna_filter_measure_node(backend, node);
}

static ulna_status compile(void *backend, ulna_node *node, const ulna_compile_context *context,
                           uint32_t *out_consumed, ulna_error *error) {
    if (node->op == &ulna_op_gather) {
        return ulna_tied_table_compile(backend, node, context, out_consumed, error);
    }
    const ulna_cpu_operator *implementation = ulna_cpu_operator_for(node);
    return implementation->compile
               ? implementation->compile(backend, node, context, out_consumed, error)
               : ULNA_OK;
}

static ulna_status plan(void *backend, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    if (node->op == &ulna_op_gather && node->packed) {
        return ulna_tied_table_plan(backend, node, context, out_step, error);
    }
    ulna_planar_nodes planar;
    if (ulna_match_planar(node, context, &planar)) {
        const ulna_op *op = planar.inner->op;
        ulna_planar_planner *try_planar = op == &ulna_op_pool     ? ulna_planar_pool_try
                                          : op == &ulna_op_sample ? ulna_planar_sample_try
                                                                  : ulna_planar_conv_try;
        ULNA_TRY(try_planar(backend, &planar, context, out_step, error));
    }
    return out_step->run
               ? ULNA_OK
               : ulna_cpu_operator_for(node)->plan(backend, node, context, out_step, error);
}

static const ulna_rule *const *rules(const ulna_options *options) {
    (void)options;
    static const ulna_rule *const RULES[] = {&ulna_rule_widen_halves, &ulna_rule_narrow_table,
                                             NULL};
    return RULES;
}

const ulna_backend ulna_backend_cpu = {
    .name = "cpu",
    .alias = "CpuAcc",
    .options = ulna_cpu_options,
    .rules = rules,
    .open = open_cpu,
    .close = close_cpu,
    .supports = supports,
    .measure = measure,
    .compile = compile,
    .plan = plan,
};
