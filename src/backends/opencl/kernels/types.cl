// Element types, and what else every kernel starts from.
//
// A type is a token such as f16. STORED(f16) is how it lies in memory, VALUE(f16) is what kernels
// compute with, and DECODE and ENCODE go between the two.
#include "parameters.h"

// Quantized results must not depend on where a compiler finds a multiply-add.
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define ULNA_UNROLL _Pragma("unroll")
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define PASTE_EXPANDED(a, b) a##b
#define PASTE(a, b) PASTE_EXPANDED(a, b)

#define STORED(type) PASTE(STORED_, type)
#define STORED_f32 float
#define STORED_f16 ushort
#define STORED_bf16 ushort
#define STORED_i8 char
#define STORED_u8 uchar
#define STORED_i16 short
#define STORED_u16 ushort
#define STORED_i32 int
#define STORED_u32 uint
#define STORED_i64 long

#define VALUE(type) PASTE(value_, type)
#define DECODE(type, stored) PASTE(decode_, type)(stored)
#define ENCODE(type, value) PASTE(encode_, type)(value)

// Encoding an integer keeps its low bits.
#define DEFINE_TYPE(type, value_type, decoded, encoded)                                            \
    typedef value_type value_##type;                                                               \
    INLINE value_type decode_##type(STORED(type) x) {                                              \
        return decoded;                                                                            \
    }                                                                                              \
    INLINE STORED(type) encode_##type(value_type x) {                                              \
        return encoded;                                                                            \
    }

#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

INLINE float half_to_float(ushort bits) {
#if defined(cl_khr_fp16)
    return (float)as_half(bits);
#else
    return vload_half(0, (const half *)&bits);
#endif
}

INLINE float half_of_pair(uint pair, int lane) {
#if defined(cl_khr_fp16)
    const float2 both = convert_float2(as_half2(pair));
#else
    const float2 both = vload_half2(0, (const half *)&pair);
#endif
    return lane ? both.y : both.x;
}

INLINE ushort half_from_float(float value) {
    ushort bits;
#if defined(cl_khr_fp16)
    bits = as_ushort(convert_half_rte(value));
#else
    vstore_half_rte(value, 0, (half *)&bits);
#endif
    return bits;
}

INLINE ushort bfloat_from_float(float value) {
    const uint bits = as_uint(value);
    return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

DEFINE_TYPE(f32, float, x, x)
DEFINE_TYPE(f16, float, half_to_float(x), half_from_float(x))
DEFINE_TYPE(bf16, float, as_float((uint)x << 16), bfloat_from_float(x))
DEFINE_TYPE(i8, int, x, x)
DEFINE_TYPE(u8, int, x, x)
DEFINE_TYPE(i16, int, x, x)
DEFINE_TYPE(u16, int, x, x)
DEFINE_TYPE(i32, int, x, x)
DEFINE_TYPE(u32, long, x, x)
DEFINE_TYPE(i64, long, x, x)

// A packet is 1, 4 or 8 neighbouring elements that move as one. Its place is a multiple of that.
#define VECTOR_1(scalar) scalar
#define VECTOR_4(scalar) PASTE(scalar, 4)
#define VECTOR_8(scalar) PASTE(EIGHT_, scalar)
#define EIGHT_char char8
#define EIGHT_uchar uchar8
#define EIGHT_short short8
#define EIGHT_ushort uint4 // NVIDIA's compiler would move a ushort8 in two halves.
#define EIGHT_int int8
#define EIGHT_uint uint8
#define EIGHT_long long8
#define EIGHT_float float8
#define VECTOR(type, count) PASTE(VECTOR_, count)(STORED(type))
#define PACKET(type, count)                                                                        \
    union {                                                                                        \
        VECTOR(type, count) whole;                                                                 \
        STORED(type) lanes[count];                                                                 \
    }
#define AT(type, count, base, index)                                                               \
    (*(global VECTOR(type, count) *)((global STORED(type) *)(base) + (index)))
#define LOAD(type, base, index) DECODE(type, AT(type, 1, base, index))
// An int or a long, as a long. After a plain cast, Rusticl 22 compares it with constants as
// unsigned.
#define WIDEN(x) (sizeof(x) == sizeof(long) ? (long)(x) : upsample((int)(x) >> 31, (uint)(x)))

// A packet of eight elements of a float type, as a float8.
#define EIGHT_FLOATS(type, base, index) PASTE(widen_, type)(AT(type, 8, base, index))
#define widen_f32(packet) (packet)
#define widen_bf16(packet) as_float8(convert_uint8(as_ushort8(packet)) << 16)

INLINE float8 widen_f16(uint4 pairs) {
#define BOTH(pair) half_of_pair(pair, 0), half_of_pair(pair, 1)
    return (float8)(BOTH(pairs.x), BOTH(pairs.y), BOTH(pairs.z), BOTH(pairs.w));
}

#if HAS_IMAGE
#define LAST_PARAMETER(parameter) parameter, read_only image1d_buffer_t image_2
#else
#define LAST_PARAMETER(parameter) parameter
#endif

// Every program has one kernel, which the host launches in one dimension.
#define KERNEL(parameters_type)                                                                    \
    kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void run(                            \
        USED_BUFFERS(BUFFER_PARAMETER) const ulna_gpu_places places,                               \
        const ulna_gpu_scalars scalars, LAST_PARAMETER(const parameters_type p))
#define BUFFER_PARAMETER(slot) global uchar *restrict buffer_##slot,
// Each argument makes a launch slower, so a buffer that is not used is one of these nulls.
// clang-format off
enum { buffer_0 = 0, buffer_1 = 0, buffer_2 = 0, buffer_3 = 0, buffer_4 = 0, buffer_5 = 0,
       buffer_6 = 0, buffer_7 = 0, buffer_8 = 0, buffer_9 = 0, buffer_10 = 0, buffer_11 = 0 };
// clang-format on
#define BUFFER(slot) ((global uchar *)buffer_##slot + places.bytes[slot])
// A kernel that has several passes cannot use its global id.
#define PASS ((uint)get_global_offset(0))

// Loops that a group's work-items share.
#define FOR_EACH_FROM(i, first, count)                                                             \
    for (uint i = (first) + get_local_id(0); i < (first) + (count); i += GROUP)
#define FOR_EACH(i, count) FOR_EACH_FROM(i, 0, count)

typedef global const uchar *tensor;

// The value that an element of the type INPUT stands for.
#if QUANTIZED
#define REAL_OF(stored, p) ((float)(DECODE(INPUT, stored) - (p).zero_point) * (p).scale)
#else
#define REAL_OF(stored, p) DECODE(INPUT, stored)
#endif
#define REAL_INPUT(base, index, p) REAL_OF(AT(INPUT, 1, base, index), p)

INLINE uint divide(uint value, ulna_gpu_divisor divisor) {
    return (mul_hi(value, divisor.multiplier) + value) >> divisor.shift;
}

// Takes the innermost coordinate off a flat index.
INLINE uint peel(uint *index, ulna_gpu_divisor size) {
    const uint rest = divide(*index, size);
    const uint coordinate = *index - rest * size.value;
    *index = rest;
    return coordinate;
}

// The offsets in two tensors of a flat index. `capacity` is a constant, so that the loop unrolls.
INLINE int2 offsets_along(const ulna_gpu_axis *axes, int rank, int capacity, uint index) {
    int2 offsets = 0;
    ULNA_UNROLL
    for (int k = 0; k < capacity; k++) {
        if (k < rank) {
            offsets +=
                (int)peel(&index, axes[k].size) * (int2)(axes[k].strides[0], axes[k].strides[1]);
        }
    }
    return offsets;
}

INLINE int2 offsets_of(const ulna_gpu_indexer *indexer, uint index) {
    return offsets_along(indexer->axes, indexer->rank, ULNA_GPU_AXES, index);
}

// Keeps the first index that is out of range, for the host to report.
INLINE void report_fault(global uchar *buffer, int layer, long index, int size) {
    global ulna_gpu_fault *fault = (global ulna_gpu_fault *)buffer;
    if (atomic_cmpxchg(&fault->is_set, 0, 1) == 0) {
        fault->index = index;
        fault->layer = layer;
        fault->size = size;
    }
}
