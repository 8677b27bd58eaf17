// Programs: a file of kernels/ under a set of defines. Layers that differ only in their sizes share
// one. They are asked for while a run is planned, and built all at once when the first is needed.
#ifndef ULNA_BACKENDS_OPENCL_PROGRAM_H
#define ULNA_BACKENDS_OPENCL_PROGRAM_H

#include "backends/opencl/gpu.h"

typedef struct ulna_gpu_program ulna_gpu_program;

// `text` is the program's own source: its defines, and a last line that includes a file. A spare
// one is not built until a kernel of its own is wanted.
ulna_status ulna_gpu_program_request(ulna_gpu *gpu, const char *text, bool is_spare,
                                     ulna_gpu_program **out_program, ulna_error *error);

// A new kernel, for groups of `group_size` work-items, or ULNA_UNSUPPORTED if it allows
// fewer. First builds, on the pool's threads, every
// program that waits for it.
ulna_status ulna_gpu_program_kernel(ulna_gpu *gpu, ulna_gpu_program *program, size_t group_size,
                                    ulna_pool *pool, cl_kernel *out_kernel, ulna_error *error);

void ulna_gpu_release_programs(ulna_gpu *gpu);

#endif
