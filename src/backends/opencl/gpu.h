// The OpenCL state of one compiled model, which its sessions share.
#ifndef ULNA_BACKENDS_OPENCL_GPU_H
#define ULNA_BACKENDS_OPENCL_GPU_H

#include "backends/backend.h"
#include "backends/opencl/cache.h"
#include "platform/platform.h"

typedef struct ulna_gpu {
    ulna_opencl cl;
    ulna_gpu_device device;
    cl_context context;
    ulna_gpu_cache cache;
    bool uses_ptx;
    bool uses_half_arithmetic;
    bool tunes;

    // These change only while the model is compiled.
    struct ulna_gpu_queue *packing_queue;
    struct ulna_gpu_owned *constants;
    struct {
        cl_mem buffer;
        size_t bytes;
        size_t used_bytes;
    } constant_pool; // The one of those that constants now go to.

    ulna_mutex lock; // Guards the rest.
    ulna_arena arena;
    struct ulna_gpu_program *programs;
} ulna_gpu;

// A list of buffers that are released together.
typedef struct ulna_gpu_owned {
    cl_mem buffer;
    struct ulna_gpu_owned *next;
} ulna_gpu_owned;

// These two are the back end's `open` and `close`.
ulna_status ulna_gpu_open(const ulna_options *options, ulna_memory *memory, void **out_backend,
                          ulna_error *error);
void ulna_gpu_close(void *backend);

// `contents`, if not NULL, is copied at once.
ulna_status ulna_gpu_allocate(const ulna_gpu *gpu, cl_mem_flags flags, size_t bytes,
                              const void *contents, cl_mem *out_buffer, ulna_error *error);
// Gives a tensor a buffer of its own, with a copy of its data if it has any, and adds that to a
// list whose links are in `arena`.
ulna_status ulna_gpu_allocate_tensor(const ulna_gpu *gpu, ulna_tensor *tensor,
                                     ulna_gpu_owned **list, ulna_arena *arena, ulna_error *error);
// The same for a constant of the node that is being compiled, which may share its buffer with
// others.
ulna_status ulna_gpu_upload_constant(ulna_gpu *gpu, const ulna_node *node, ulna_tensor *tensor,
                                     ulna_error *error);
void ulna_gpu_release_all(const ulna_gpu *gpu, const ulna_gpu_owned *list);

#endif
