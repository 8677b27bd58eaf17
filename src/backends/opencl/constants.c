// Uploads constants, and has a kernel pack the weights of products.
#include "backends/opencl/constants.h"

#include "backends/opencl/call.h"
#include "backends/opencl/planners/compressed.h"
#include "backends/opencl/planners/winograd.h"

typedef struct packing {
    ulna_gpu *gpu;
    ulna_node *node;
    ulna_gpu_packed *packed;
    ulna_pool *pool;
    ulna_arena arena; // For its steps.
} packing;

static ulna_status run_packing(ulna_gpu_step *step, ulna_tensor *weights, ulna_error *error) {
    ULNA_TRY(ulna_gpu_upload_constant(step->gpu, step->node, weights, error));
    const ulna_status status = ulna_gpu_step_run(step, NULL, error);
    const ulna_status waited = ulna_gpu_queue_wait(step->queue, status == ULNA_OK ? error : NULL);
    return status == ULNA_OK ? waited : status;
}

// Sets the node's `weights`, or else tightens its limits.
static ulna_status try_packing(packing *job, ulna_tensor *weights, ulna_error *error) {
    const ulna_gpu_limits limits = *job->packed->limits;
    const ulna_gpu_weights form = ulna_gpu_weights_of(job->gpu, job->node);
    const bool is_winograd = !limits.is_plain && ulna_gpu_winograd_pays(job->gpu, job->node, &form);
    const ulna_gpu_weights kept = is_winograd ? ulna_gpu_winograd_weights(&form) : form;
    *weights = (ulna_tensor){.type.dtype = kept.dtype,
                             .shape = ulna_gpu_packed_shape(&kept),
                             .id = ULNA_GPU_PACKED_TENSOR};
    ULNA_TRY(ulna_shape_check(&weights->shape, error));

    ulna_gpu_step step =
        ulna_gpu_step_of(job->gpu->packing_queue, job->node, limits, &job->arena, error);
    (is_winograd ? ulna_gpu_submit_winograd_packing : ulna_gpu_submit_packing)(&step, &form,
                                                                               weights);
    if (step.status == ULNA_OK && ulna_gpu_step_prepare(&step, job->pool)) {
        step.status = run_packing(&step, weights, error);
        weights->is_constant = true;
        job->packed->weights = weights;
        job->packed->is_winograd = is_winograd;
    }
    ulna_gpu_step_release(&step);
    return step.status;
}

// Another back end needs the weights as they were, if no kernel of the node builds. So the host
// keeps them, unless the plain kernel is known to.
static bool is_sure_to_run(packing *job) {
    const ulna_gpu_limits limits = ulna_gpu_plain_limits(*job->packed->limits);
    ulna_gpu_step step =
        ulna_gpu_step_of(job->gpu->packing_queue, job->node, limits, &job->arena, NULL);
    const bool builds = ulna_gpu_submit_probe(&step) && step.calls &&
                        !ulna_gpu_program_build(job->gpu, step.calls->program, job->pool)->failure;
    ulna_gpu_step_release(&step);
    return builds;
}

static ulna_status pack_weights(packing *job, ulna_arena *arena, ulna_error *error) {
    ulna_tensor *weights;
    ULNA_TRY_NEW(weights, arena, 1, error);
    while (!job->packed->weights && !job->packed->limits->refusal) {
        ULNA_TRY(try_packing(job, weights, error));
    }
    return ULNA_OK;
}

static ulna_status upload_inputs(packing *job, ulna_error *error) {
    const ulna_node *node = job->node;
    const bool has_weights = job->packed->weights || job->packed->compressed;
    const uint32_t skipped = node->op->shape_inputs | (has_weights ? ULNA_INPUT(1) : 0);
    for (int i = 0; i < node->input_count; i++) {
        ulna_tensor *input = node->inputs[i];
        if (input && input->is_constant && !(i < 32 && skipped & ULNA_INPUT(i))) {
            if (!input->device_buffer) {
                ULNA_TRY(ulna_gpu_upload_constant(job->gpu, node, input, error));
            }
            job->packed->inputs[i] = input;
        }
    }
    return ULNA_OK;
}

ulna_status ulna_gpu_compile(void *backend, ulna_node *node, const ulna_compile_context *context,
                             uint32_t *out_consumed, ulna_error *error) {
    ulna_gpu *gpu = backend;
    ulna_gpu_packed *packed;
    ULNA_TRY_NEW(packed, context->arena, 1, error);
    ULNA_TRY_NEW(packed->inputs, context->arena, node->input_count, error);
    ULNA_TRY_NEW(packed->limits, context->arena, 1, error);
    *packed->limits = ulna_gpu_device_limits(&gpu->device);
    node->packed = packed;

    packing job = {gpu, node, packed, context->pool, {.memory = gpu->arena.memory}};
    ulna_status status = ULNA_OK;
    if (ulna_gpu_can_compress(gpu, node)) {
        status = ulna_gpu_compress(gpu, node, context, &packed->compressed, error);
    } else if (ulna_gpu_is_product(node) && node->inputs[1]->is_constant) {
        status = pack_weights(&job, context->arena, error);
    }
    if (status == ULNA_OK && !packed->limits->refusal) {
        status = upload_inputs(&job, error);
    }
    if (status == ULNA_OK && (packed->weights || packed->compressed) &&
        (!context->has_fallback || (packed->weights && is_sure_to_run(&job)))) {
        *out_consumed = ULNA_INPUT(1);
    }
    ulna_arena_clear(&job.arena);
    return status;
}
