// Binds a launch's tensors to buffers, and enqueues it.
#include "backends/opencl/call.h"

#include <string.h>

#include "base/arithmetic.h"

static void *const no_buffer = NULL;
static const size_t no_offset = 0;

// The copy that was made when the model was compiled, if there is one.
static const ulna_tensor *find_packed(const ulna_gpu_step *step, const ulna_tensor *constant) {
    for (const ulna_node *node = step->node; node != step->last->next; node = node->next) {
        const ulna_gpu_packed *packed = node->packed;
        for (int i = 0; packed && i < node->input_count; i++) {
            if (node->inputs[i] == constant && packed->inputs[i]) {
                return packed->inputs[i];
            }
        }
    }
    return constant->id == ULNA_GPU_PACKED_TENSOR ? constant : NULL;
}

// A constant that only a plan knows goes to the device now, and is released with the step. A table
// is the step's own; any other may outlive it, so a copy is what holds the buffer.
static void *const *upload_constant(ulna_gpu_step *step, const ulna_tensor *constant) {
    ulna_tensor *own = (ulna_tensor *)constant;
    if (constant->id != ULNA_GPU_STEP_TENSOR) {
        own = ulna_arena_copy(step->arena, constant, 1, sizeof *own, step->error);
        if (!own) {
            ulna_gpu_check(step, ULNA_OUT_OF_MEMORY);
            return &no_buffer;
        }
        own->device_buffer = NULL;
    }
    if (!own->device_buffer) {
        ulna_gpu_check(step, ulna_gpu_allocate_tensor(step->gpu, own, &step->tables, step->arena,
                                                      step->error));
    }
    return &own->device_buffer;
}

static ulna_gpu_binding bind(ulna_gpu_step *step, const ulna_tensor *tensor) {
    if (!tensor || step->status != ULNA_OK) {
        return (ulna_gpu_binding){&no_buffer, &no_offset, NULL};
    }
    const int64_t count = ulna_shape_count(&tensor->shape);
    if (count > INT32_MAX) {
        ulna_gpu_check(step,
                       ulna_fail(step->error, ULNA_LIMIT_EXCEEDED,
                                 "a tensor has %" PRId64 " elements, and the GPU's limit is %d",
                                 count, INT32_MAX));
    }
    if (count == 0 || count > INT32_MAX) {
        // Kernels may read element 0 of anything.
        return (ulna_gpu_binding){(void *const *)&step->queue->fault, &no_offset, NULL};
    }
    if (tensor->is_constant) {
        const ulna_tensor *packed = find_packed(step, tensor);
        return packed
                   ? (ulna_gpu_binding){&packed->device_buffer, &packed->device_offset_bytes, NULL}
                   : (ulna_gpu_binding){upload_constant(step, tensor), &no_offset, NULL};
    }
    const bool is_scratch = tensor->id == ULNA_GPU_STEP_TENSOR;
    return (ulna_gpu_binding){is_scratch ? (void *const *)&step->queue->scratch
                                         : &tensor->device_buffer,
                              &tensor->device_offset_bytes, NULL};
}

// No struct is empty.
static int count_scalars(const ulna_gpu_launch *launch) {
    return (int)ulna_max(launch->scalar_count, 1);
}

static bool is_used(const ulna_gpu_binding *binding) {
    return binding->buffer != &no_buffer;
}

static ulna_status request_program(const ulna_gpu_launch *launch, ulna_gpu_call *call,
                                   ulna_error *error) {
    ulna_gpu *gpu = launch->step->gpu;
    ulna_gpu_text source = launch->defines;
    ulna_gpu_append(&source, "#define USED_BUFFERS(X)");
    for (int slot = 0; slot < ULNA_GPU_BUFFERS; slot++) {
        if (is_used(&call->bindings[slot])) {
            ulna_gpu_append(&source, " X(%d)", slot);
        }
    }
    ulna_gpu_append(&source, "\n#define SCALARS %d\n#define GROUP %d\n#include \"%s.cl\"\n",
                    count_scalars(launch), launch->group_size, launch->kernel);
    if (source.length >= sizeof source.text) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED, "the kernel's defines are too long");
    }
    return ulna_gpu_program_request(gpu, source.text, &call->program, error);
}

static ulna_status make_call(const ulna_gpu_launch *launch, const void *parameters, size_t bytes,
                             ulna_gpu_call **out_call, ulna_error *error) {
    ulna_gpu_step *step = launch->step;
    if (launch->groups > UINT32_MAX / launch->group_size) {
        return ulna_fail(error, ULNA_LIMIT_EXCEEDED, "%" PRId64 " work-groups are too many",
                         launch->groups);
    }
    ulna_gpu_call *call;
    ULNA_TRY_NEW(call, step->arena, 1, error);
    *call = (ulna_gpu_call){
        .groups = (size_t)launch->groups,
        .group_size = (size_t)launch->group_size,
        .passes = (size_t)launch->passes,
        .may_fault = launch->may_fault,
        .is_special = launch->is_special,
        .image_texels = launch->has_image ? ulna_gpu_count_texels(launch->buffers[2]) : 0,
        .scalars = launch->scalars,
        .scalar_bytes = count_scalars(launch) * sizeof(unsigned),
        .parameters = ulna_arena_copy(step->arena, parameters, bytes, 1, error),
        .parameter_bytes = bytes,
        .variant = ulna_arena_text(step->arena, launch->variant, strlen(launch->variant), error),
    };
    if (!call->parameters || !call->variant) {
        return ULNA_OUT_OF_MEMORY;
    }
    for (int slot = 0; slot < ULNA_GPU_BUFFERS; slot++) {
        call->bindings[slot] = bind(step, launch->buffers[slot]);
    }
    ULNA_TRY(step->status);
    if (launch->may_fault) {
        call->bindings[ULNA_GPU_INPUTS].buffer = (void *const *)&step->queue->fault;
    }
    ULNA_TRY(request_program(launch, call, error));
    *out_call = call;
    return ULNA_OK;
}

ulna_gpu_call *ulna_gpu_call_of(const ulna_gpu_launch *launch, const void *parameters,
                                size_t bytes) {
    ulna_gpu_step *step = launch->step;
    ulna_gpu_call *call = NULL;
    if (step->status == ULNA_OK && launch->groups > 0) {
        ulna_gpu_check(step, make_call(launch, parameters, bytes, &call, step->error));
    }
    return call;
}

static cl_int make_image(const ulna_gpu *gpu, ulna_gpu_call *call) {
    cl_int code = CL_SUCCESS;
    if (call->image_texels && !call->image) {
        const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
        const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                                     .image_width = call->image_texels,
                                     .buffer = *call->bindings[2].buffer};
        call->image =
            gpu->cl.CreateImage(gpu->context, CL_MEM_READ_ONLY, &format, &shape, NULL, &code);
    }
    return code;
}

bool ulna_gpu_call_admit(const ulna_gpu_queue *queue, ulna_gpu_call *call,
                         ulna_gpu_limits *limits) {
    const ulna_gpu_build *build = ulna_gpu_program_build(queue->gpu, call->program, queue->pool);
    ulna_gpu_limits tighter = *limits;
    if (ulna_gpu_limits_admit(&tighter, &queue->gpu->device, build, (int)call->group_size) &&
        make_image(queue->gpu, call) == CL_SUCCESS) {
        return true;
    }
    if (call->is_special) {
        limits->is_portable = true;
    } else {
        *limits = tighter;
    }
    return false;
}

static ulna_status make_kernel(const ulna_gpu_queue *queue, ulna_gpu_call *call,
                               ulna_error *error) {
    const ulna_gpu *gpu = queue->gpu;
    const ulna_gpu_build *build = ulna_gpu_program_build(queue->gpu, call->program, queue->pool);
    cl_int code;
    call->kernel = gpu->cl.CreateKernel(build->program, "run", &code);
    call->bound_at = 0;
    ULNA_TRY(ulna_opencl_check(code, "make a kernel", error));
    return ulna_opencl_check(make_image(gpu, call), "make an image", error);
}

// A new buffer can have the handle of one that is gone, so handles alone prove nothing.
static bool is_bound(const ulna_gpu_queue *queue, const ulna_gpu_call *call) {
    bool is_same = call->bound_at > queue->released_at;
    for (int slot = 0; slot < ULNA_GPU_BUFFERS; slot++) {
        const ulna_gpu_binding *binding = &call->bindings[slot];
        is_same &= *binding->buffer == binding->bound &&
                   (int64_t)*binding->offset_bytes == call->places.bytes[slot];
    }
    return is_same;
}

static cl_int set_arguments(const ulna_opencl *cl, ulna_gpu_call *call) {
    cl_int code = CL_SUCCESS;
    cl_uint index = 0;
    for (int slot = 0; slot < ULNA_GPU_BUFFERS && code == CL_SUCCESS; slot++) {
        ulna_gpu_binding *binding = &call->bindings[slot];
        call->places.bytes[slot] = (int64_t)*binding->offset_bytes;
        binding->bound = *binding->buffer;
        if (is_used(binding)) {
            code = cl->SetKernelArg(call->kernel, index++, sizeof(cl_mem), binding->buffer);
        }
    }
    const struct {
        size_t bytes;
        const void *value;
    } values[] = {
        {sizeof call->places, &call->places},
        {call->scalar_bytes, &call->scalars},
        {call->parameter_bytes, call->parameters},
        {sizeof(cl_mem), &call->image},
    };
    for (size_t i = 0; i < ULNA_COUNT_OF(values) - !call->image && code == CL_SUCCESS; i++) {
        code = cl->SetKernelArg(call->kernel, index++, values[i].bytes, values[i].value);
    }
    return code;
}

static ulna_status bind_kernel(ulna_gpu_queue *queue, ulna_gpu_call *call, ulna_error *error) {
    if (!call->kernel) {
        ULNA_TRY(make_kernel(queue, call, error));
    }
    if (!is_bound(queue, call)) {
        ulna_gpu_recorder_submit(&queue->recorder); // This kernel may be among those held back.
        ULNA_TRY(ulna_opencl_check(set_arguments(&queue->gpu->cl, call), "set a kernel's arguments",
                                   error));
        call->bound_at = ++queue->clock;
    }
    return ULNA_OK;
}

ulna_status ulna_gpu_call_run(ulna_gpu_queue *queue, ulna_gpu_call *call, ulna_error *error) {
    const ulna_status status = bind_kernel(queue, call, error);
    if (status != ULNA_OK) {
        ulna_gpu_call_release(queue, call);
        return status;
    }
    queue->may_have_fault |= call->may_fault;
    for (size_t pass = 0; pass < call->passes; pass++) {
        const ulna_gpu_dispatch dispatch = {call->kernel, call->bound_at, pass,
                                            call->groups * call->group_size, call->group_size};
        ULNA_TRY(ulna_gpu_queue_launch(queue, &dispatch, error));
    }
    return ULNA_OK;
}

void ulna_gpu_call_release(ulna_gpu_queue *queue, ulna_gpu_call *call) {
    const ulna_opencl *cl = &queue->gpu->cl;
    if (call->kernel) {
        ulna_gpu_recorder_forget(&queue->recorder);
        cl->ReleaseKernel(call->kernel);
        call->kernel = NULL;
    }
    if (call->image) {
        cl->ReleaseMemObject(call->image);
        call->image = NULL;
    }
}
