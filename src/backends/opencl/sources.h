// The files of kernels/, which the build embeds in the library.
#ifndef ULNA_BACKENDS_OPENCL_SOURCES_H
#define ULNA_BACKENDS_OPENCL_SOURCES_H

typedef struct ulna_gpu_source {
    const char *name; // As "pool.cl".
    const char *text;
} ulna_gpu_source;

// Ends with a zeroed entry.
extern const ulna_gpu_source ulna_gpu_sources[];

#endif
