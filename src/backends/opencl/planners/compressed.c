// Rearranges quantized weights for the device, and expands them there for a matmul of many rows.
#include "backends/opencl/planners/compressed.h"

#include "base/half.h"
#include "graph/weight_format.h"
#include "ops/matmul.h"

enum {
    COLUMNS_PER_TASK = 32
};

static int depth_axis(const ulna_node *node) {
    const bool is_last = ((const ulna_matmul_attrs *)node->attrs)->transpose_b;
    return node->inputs[1]->shape.rank - (is_last ? 1 : 2);
}

bool ulna_gpu_can_compress(const ulna_gpu *gpu, const ulna_node *node) {
    const ulna_tensor *stored = node->op == &ulna_op_matmul ? node->inputs[1] : NULL;
    if (!stored || !stored->is_constant || !stored->type.quantization || stored->shape.rank < 2) {
        return false;
    }
    const ulna_weight_format *format = ulna_weight_format_of(stored->type.dtype);
    const ulna_gpu_weights form = ulna_gpu_weights_of(gpu, node);
    const int64_t count = form.inputs * form.padded_columns;
    return format && form.sum == ULNA_FLOAT32 && form.matrices == 1 && count > 0 &&
           count <= INT32_MAX &&
           (form.inputs | stored->type.quantization->block_size) % (32 / format->bits) == 0;
}

typedef struct compression {
    const ulna_tensor *stored;
    const ulna_weight_format *format;
    ulna_gpu_weights form;
    bool is_depth_last;
    ulna_gpu_compressed *made;
} compression;

static uint32_t word_at(const compression *job, int64_t depth, int64_t column) {
    const int bits = job->format->bits;
    const int64_t first = depth * job->form.input_stride + column * job->form.column_stride;
    uint32_t word = 0;
    if (job->is_depth_last) {
        memcpy(&word, (const char *)job->stored->data + first * bits / 8, sizeof word);
    }
    for (int k = 0; k < 32 / bits && !job->is_depth_last; k++) {
        word |= ulna_weight_code(job->stored->data, bits, first + k * job->form.input_stride)
                << k * bits;
    }
    return word ^ ulna_weight_sign_bit(job->format) * (UINT32_MAX / ((1U << bits) - 1));
}

static void set_block(const compression *job, int64_t block, int64_t column, int64_t place) {
    const ulna_type *type = &job->stored->type;
    const ulna_gpu_compressed *made = job->made;
    uint32_t *words = made->words.data;
    const int64_t index = job->is_depth_last
                              ? column * ulna_divide_up(job->form.inputs, made->block) + block
                              : block * job->form.columns + column;
    if (made->scale_dtype == ULNA_FLOAT16) {
        ((uint16_t *)(words + made->scales_at))[place] =
            ulna_half_from_float(ulna_type_scale(type, index));
    } else {
        ((float *)(words + made->scales_at))[place] = ulna_type_scale(type, index);
    }
    if (made->zero_points_at) {
        ((int16_t *)(words + made->zero_points_at))[place] =
            (int16_t)(ulna_type_zero_point(type, index) + (int)ulna_weight_sign_bit(job->format));
    }
}

static void compress_columns(const void *opaque_job, int64_t task, int thread) {
    (void)thread;
    const compression *job = opaque_job;
    const int64_t run = 32 / job->format->bits;
    const int64_t first = task * COLUMNS_PER_TASK;
    const int64_t end = ulna_min(first + COLUMNS_PER_TASK, job->form.columns);
    const int64_t stride = job->form.padded_columns;
    for (int64_t word = 0; word < job->form.inputs / run; word++) {
        const int64_t block = word * run / job->made->block;
        for (int64_t column = first; column < end; column++) {
            const int64_t place =
                job->form.is_for_tensor_cores ? ulna_gpu_interleave((unsigned)column) : column;
            ((uint32_t *)job->made->words.data)[word * stride + place] =
                word_at(job, word * run, column);
            if (word * run == block * job->made->block) {
                set_block(job, block, column, block * stride + place);
            }
        }
    }
}

static void lay_out(const compression *job) {
    const ulna_quantization *quantization = job->stored->type.quantization;
    bool are_halves = true;
    for (int64_t i = 0; are_halves && i < quantization->count; i++) {
        const float scale = quantization->scales[i];
        are_halves = ulna_float_from_half(ulna_half_from_float(scale)) == scale;
    }
    ulna_gpu_compressed *made = job->made;
    const int64_t columns = job->form.padded_columns;
    const int64_t blocks = ulna_divide_up(job->form.inputs, made->block) * columns;
    made->scale_dtype = are_halves ? ULNA_FLOAT16 : ULNA_FLOAT32;
    made->scales_at = job->form.inputs * made->bits / 32 * columns;
    int64_t end = made->scales_at + (are_halves ? blocks / 2 : blocks);
    if (ulna_varied_zero_points(quantization) > 1) {
        made->zero_points_at = end;
        end += blocks / 2;
    }
    if (job->format->codebook) {
        made->code_book_at = end;
        end += 1 << made->bits;
    }
    made->words = (ulna_tensor){.type.dtype = ULNA_UINT32,
                                .shape = ULNA_SHAPE(end),
                                .is_constant = true,
                                .id = ULNA_GPU_PACKED_TENSOR};
}

ulna_status ulna_gpu_compress(ulna_gpu *gpu, const ulna_node *node,
                              const ulna_compile_context *context,
                              const ulna_gpu_compressed **out_weights, ulna_error *error) {
    const ulna_tensor *stored = node->inputs[1];
    const ulna_quantization *quantization = stored->type.quantization;
    compression job = {stored, ulna_weight_format_of(stored->type.dtype),
                       ulna_gpu_weights_of(gpu, node), depth_axis(node) == stored->shape.rank - 1,
                       NULL};
    ULNA_TRY_NEW(job.made, context->arena, 1, error);
    *job.made = (ulna_gpu_compressed){
        .bits = job.format->bits,
        .block = quantization->block_size ? quantization->block_size : job.form.inputs,
        .zero_point = quantization->zero_points[0] + (int32_t)ulna_weight_sign_bit(job.format)};
    lay_out(&job);
    ulna_tensor *words = &job.made->words;
    uint32_t *data;
    ULNA_TRY_ALLOCATE(data, gpu->arena.memory, ulna_tensor_count(words), error);
    words->data = memset(data, 0, ulna_tensor_bytes(words));
    ulna_pool_run(context->pool, compress_columns, &job,
                  ulna_divide_up(job.form.columns, COLUMNS_PER_TASK));
    if (job.format->codebook) {
        memcpy(data + job.made->code_book_at, job.format->codebook,
               sizeof(float) << job.made->bits);
    }
    const ulna_status status = ulna_gpu_upload_constant(gpu, node, words, error);
    words->data = NULL;
    ulna_memory_free(gpu->arena.memory, data);
    *out_weights = job.made;
    return status;
}

void ulna_gpu_bind_compressed(ulna_gpu_launch *launch, const ulna_gpu_compressed *weights,
                              ulna_gpu_matvec *parameters) {
    launch->buffers[2] = &weights->words;
    ulna_gpu_define(launch, "CODE_BITS", weights->bits);
    ulna_gpu_define_type(launch, "SCALES", weights->scale_dtype);
    ulna_gpu_define(launch, "HAS_ZERO_POINTS", weights->zero_points_at != 0);
    ulna_gpu_define(launch, "HAS_CODE_BOOK", weights->code_book_at != 0);
    parameters->block = ulna_gpu_divisor_of(weights->block);
    parameters->zero_point = (float)weights->zero_point;
    parameters->scales_at = (unsigned)weights->scales_at;
    parameters->zero_points_at = (unsigned)weights->zero_points_at;
    parameters->code_book_at = (unsigned)weights->code_book_at;
}

void ulna_gpu_submit_expansion(ulna_gpu_step *step, const ulna_gpu_weights *form,
                               const ulna_tensor *packed) {
    const ulna_gpu_compressed *weights = ((const ulna_gpu_packed *)step->node->packed)->compressed;
    ulna_gpu_expansion parameters = {.count = (unsigned)(weights->scales_at / 8),
                                     .packets = ulna_gpu_divisor_of(form->padded_columns / 8),
                                     .matrix.padded_columns = (unsigned)form->padded_columns};
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "expand", NULL);
    ulna_gpu_bind_compressed(&launch, weights, &parameters.matrix);
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, form->dtype, packed);
    ulna_gpu_epilogue_end(&epilogue, &launch, 8, 8);
    ulna_gpu_cover(&launch, parameters.count);
    ulna_gpu_submit(&launch, &parameters, sizeof parameters);
}
