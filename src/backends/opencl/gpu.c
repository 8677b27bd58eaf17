// Opens and closes a device, and makes buffers on it.
#include "backends/opencl/gpu.h"

#include <string.h>

#include "backends/opencl/program.h"
#include "backends/opencl/queue.h"
#include "base/arithmetic.h"

// Each buffer that a launch names costs the driver time, and less if the last launch named it too.
// So the constants of neighbouring nodes lie together in pools.
enum {
    CACHE_LINE_BYTES = 128,
    MIN_POOL_BYTES = 1 << 16,
    MAX_POOL_BYTES = 1 << 26,
    MAX_POOLED_BYTES = MAX_POOL_BYTES / 4,
};

static ulna_status start(ulna_gpu *gpu, const ulna_options *options, ulna_error *error) {
    ULNA_TRY(ulna_opencl_open(&gpu->cl, error));
    ULNA_TRY(ulna_gpu_device_choose(&gpu->cl, ulna_options_get(options, "device"), &gpu->arena,
                                    &gpu->device, error));
    ULNA_TRY(ulna_gpu_cache_open(ulna_options_get(options, "cache"), &gpu->device, &gpu->arena,
                                 &gpu->cache, error));
    gpu->uses_ptx = gpu->device.info.has_tensor_cores &&
                    ulna_options_number_in(options, ulna_gpu_options, "ptx") != 0;
    gpu->tunes = ulna_options_number_in(options, ulna_gpu_options, "tune") != 0;
    gpu->uses_half_arithmetic =
        gpu->device.has_half_arithmetic && ulna_options_flag(options, "fp16");

    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)gpu->device.platform, 0};
    cl_int code;
    gpu->context = gpu->cl.CreateContext(properties, 1, &gpu->device.id, NULL, NULL, &code);
    ULNA_TRY(ulna_opencl_check(code, "open the device", error));
    return ulna_gpu_queue_open(gpu, (void **)&gpu->packing_queue, error);
}

ulna_status ulna_gpu_open(const ulna_options *options, ulna_memory *memory, void **out_backend,
                          ulna_error *error) {
    ulna_gpu *gpu;
    ULNA_TRY_ALLOCATE(gpu, memory, 1, error);
    *gpu = (ulna_gpu){.arena.memory = memory};
    ulna_mutex_init(&gpu->lock);
    const ulna_status status = start(gpu, options, error);
    if (status != ULNA_OK) {
        ulna_gpu_close(gpu);
        return status;
    }
    *out_backend = gpu;
    return ULNA_OK;
}

void ulna_gpu_close(void *backend) {
    ulna_gpu *gpu = backend;
    if (gpu->packing_queue) {
        ulna_gpu_queue_close(gpu->packing_queue);
    }
    ulna_gpu_release_all(gpu, gpu->constants);
    ulna_gpu_release_programs(gpu);
    if (gpu->context) {
        gpu->cl.ReleaseContext(gpu->context);
    }
    ulna_mutex_destroy(&gpu->lock);
    ulna_arena_clear(&gpu->arena);
    ulna_memory_free(gpu->arena.memory, gpu);
}

ulna_status ulna_gpu_allocate(const ulna_gpu *gpu, cl_mem_flags flags, size_t bytes,
                              const void *contents, cl_mem *out_buffer, ulna_error *error) {
    if (bytes > gpu->device.max_buffer_bytes) {
        return ulna_fail(error, ULNA_OUT_OF_MEMORY,
                         "a buffer of %zu bytes is needed, and the largest on %s has %" PRIu64,
                         bytes, gpu->device.info.name, gpu->device.max_buffer_bytes);
    }
    // OpenCL has no empty buffers.
    void *copied = bytes ? (void *)contents : NULL;
    cl_int code;
    *out_buffer = gpu->cl.CreateBuffer(gpu->context, flags | (copied ? CL_MEM_COPY_HOST_PTR : 0),
                                       bytes ? bytes : 1, copied, &code);
    const ulna_status status = ulna_opencl_check(code, "allocate device memory", error);
    if (status != ULNA_OK) {
        ulna_error_append(error, ", for %zu bytes", bytes);
    }
    return status;
}

ulna_status ulna_gpu_allocate_tensor(const ulna_gpu *gpu, ulna_tensor *tensor,
                                     ulna_gpu_owned **list, ulna_arena *arena, ulna_error *error) {
    ulna_gpu_owned *owned;
    ULNA_TRY_NEW(owned, arena, 1, error);
    ULNA_TRY(ulna_gpu_allocate(gpu, CL_MEM_READ_WRITE, ulna_tensor_bytes(tensor), tensor->data,
                               &owned->buffer, error));
    owned->next = *list;
    *list = owned;
    tensor->device_buffer = owned->buffer;
    tensor->device_offset_bytes = 0;
    return ULNA_OK;
}

// About what the constants of a node and of those after it will take, or else over `enough`.
static int64_t expect_bytes(const ulna_node *node, int64_t enough) {
    int64_t total = 0;
    for (; node && total < enough; node = node->next) {
        for (int i = 0; i < node->input_count; i++) {
            const ulna_tensor *input = node->inputs[i];
            if (input && input->is_constant && !input->device_buffer &&
                ulna_tensor_bytes(input) <= MAX_POOLED_BYTES) {
                const int64_t scales =
                    ulna_tensor_scale_block(input) ? input->type.quantization->count : 0;
                total += (int64_t)ulna_tensor_bytes(input) + 2 * scales + CACHE_LINE_BYTES;
            }
        }
    }
    return total;
}

static ulna_status add_pool(ulna_gpu *gpu, const ulna_node *node, size_t least_bytes,
                            ulna_error *error) {
    const int64_t most = ulna_min(MAX_POOL_BYTES, gpu->device.max_buffer_bytes);
    const int64_t wanted = ulna_max(expect_bytes(node, most - MAX_POOLED_BYTES), MIN_POOL_BYTES);
    const int64_t bytes = ulna_max(ulna_min(wanted, most), least_bytes);
    ulna_tensor pool = {.type.dtype = ULNA_UINT8, .shape = ULNA_SHAPE(bytes)};
    ULNA_TRY(ulna_gpu_allocate_tensor(gpu, &pool, &gpu->constants, &gpu->arena, error));
    gpu->constant_pool.buffer = pool.device_buffer;
    gpu->constant_pool.bytes = (size_t)bytes;
    gpu->constant_pool.used_bytes = 0;
    return ULNA_OK;
}

ulna_status ulna_gpu_upload_constant(ulna_gpu *gpu, const ulna_node *node, ulna_tensor *tensor,
                                     ulna_error *error) {
    const size_t bytes = ulna_tensor_bytes(tensor);
    if (bytes == 0 || bytes > MAX_POOLED_BYTES) {
        return ulna_gpu_allocate_tensor(gpu, tensor, &gpu->constants, &gpu->arena, error);
    }
    if (gpu->constant_pool.used_bytes + bytes > gpu->constant_pool.bytes) {
        ULNA_TRY(add_pool(gpu, node, bytes, error));
    }
    tensor->device_buffer = gpu->constant_pool.buffer;
    tensor->device_offset_bytes = gpu->constant_pool.used_bytes;
    gpu->constant_pool.used_bytes += (size_t)ulna_round_up(bytes, CACHE_LINE_BYTES);
    return tensor->data ? ulna_gpu_queue_write(gpu->packing_queue, tensor, error) : ULNA_OK;
}

void ulna_gpu_release_all(const ulna_gpu *gpu, const ulna_gpu_owned *list) {
    for (; list; list = list->next) {
        gpu->cl.ReleaseMemObject(list->buffer);
    }
}
