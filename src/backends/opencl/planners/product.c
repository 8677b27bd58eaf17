// Convolutions and matmuls. All but the depthwise convolution are batches of matrix products.
#include "backends/opencl/planners/compressed.h"
#include "backends/opencl/planners/lines.h"
#include "backends/opencl/planners/tiles.h"
#include "backends/opencl/planners/winograd.h"

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/recurrent.h"

// What the kernels read, whatever was done to get it.
typedef struct operands {
    ulna_gpu_weights form;
    const ulna_tensor *input;
    const ulna_tensor *weights;
    const ulna_tensor *input_scales; // If the input is quantized as it comes.
    bool is_plain;
    int64_t first_weight; // Only the plain kernel may start at another than 0.
} operands;

// The axes of a hybrid layer's input that share a scale, and the scales' shape against the output.
static uint32_t scaled_axes(const ulna_node *node, ulna_hybrid hybrid, ulna_shape *out_shape) {
    const ulna_tensor *input = node->inputs[0];
    *out_shape = input->shape;
    if (hybrid == ULNA_HYBRID_TENSOR || input->shape.rank == 1) {
        *out_shape = (ulna_shape){0};
        return ulna_gpu_axis_mask(input, 0, -1);
    }
    if (node->op != &ulna_op_matmul) {
        for (int axis = 1; axis < input->shape.rank; axis++) {
            out_shape->dims[axis] = 1;
        }
        return ulna_gpu_axis_mask(input, 1, -1);
    }
    const int depth_axis = ((const ulna_matmul_attrs *)node->attrs)->transpose_a ? -2 : -1;
    out_shape->dims[input->shape.rank - 2] = ulna_tensor_dim(input, -3 - depth_axis);
    out_shape->dims[input->shape.rank - 1] = 1;
    out_shape->rank -= node->inputs[1]->shape.rank == 1;
    return ulna_gpu_axis_mask(input, depth_axis, depth_axis);
}

static void quantize_input(ulna_gpu_step *step, operands *all) {
    ulna_shape scales;
    const uint32_t mask = scaled_axes(step->node, all->form.hybrid, &scales);
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "quantize_lines", all->input);
    const ulna_gpu_lines lines = ulna_gpu_lines_of(&launch, mask, 1);
    all->input = ulna_gpu_scratch(step, ULNA_INT16, &all->input->shape);
    launch.buffers[2] = all->input_scales = ulna_gpu_scratch(step, ULNA_FLOAT32, &scales);
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, ULNA_INT16, all->input);
    ulna_gpu_epilogue_end(&epilogue, &launch, 1, 1);
    ulna_gpu_submit(&launch, &lines, sizeof lines);
}

// The plain kernel takes a depthwise convolution as groups whose weights lie side by side, and
// reads the taps that follow Winograd's matrices.
static void make_plain(const ulna_node *node, operands *all) {
    ulna_gpu_weights *form = &all->form;
    all->is_plain = true;
    if (form->is_depthwise) {
        form->matrices = ulna_conv_weights_of(node).groups;
        form->columns /= form->matrices;
    }
    if (((const ulna_gpu_packed *)node->packed)->is_winograd) {
        form->dtype = ULNA_FLOAT32;
        all->first_weight = ULNA_GPU_WINOGRAD_TAPS * form->inputs * form->padded_columns;
    }
}

static operands prepare(ulna_gpu_step *step) {
    const ulna_gpu_packed *packed = step->node->packed;
    operands all = {.form = ulna_gpu_weights_of(step->gpu, step->node),
                    .input = step->node->inputs[0],
                    .weights = packed->weights};
    if (!all.weights) {
        const ulna_shape shape = ulna_gpu_packed_shape(&all.form);
        all.weights = ulna_gpu_scratch(step, all.form.dtype, &shape);
        (packed->compressed ? ulna_gpu_submit_expansion : ulna_gpu_submit_packing)(step, &all.form,
                                                                                   all.weights);
    }
    if (all.form.hybrid != ULNA_HYBRID_FLOAT) {
        quantize_input(step, &all);
    }
    if (!ulna_gpu_has_tile(step, &all.form)) {
        make_plain(step->node, &all);
    }
    return all;
}

// Each output channel's scale, times the input's and over the output's.
static ulna_gpu_term channel_scale(ulna_gpu_epilogue *epilogue, const ulna_node *node) {
    const ulna_type *weights = &node->inputs[1]->type;
    const int64_t count = weights->quantization->count;
    ulna_tensor *table = ulna_gpu_table(epilogue->step, ULNA_FLOAT32, &ULNA_SHAPE(count));
    for (int64_t i = 0; table && i < count; i++) {
        ((float *)table->data)[i] = ulna_combined_scale(
            ulna_type_scale(&node->inputs[0]->type, 0), ulna_type_scale(weights, i),
            ulna_type_scale(&node->outputs[0]->type, 0));
    }
    return ulna_gpu_element(epilogue, table);
}

// The bias has one element for each output channel, in any shape. It may take an integer sum out of
// int32's range, and is then added in 64 bits.
static void link_bias(ulna_gpu_epilogue *epilogue, const ulna_node *node, ulna_dtype sum) {
    const ulna_tensor *bias = node->inputs[2];
    if (bias && sum == ULNA_INT32 && node->inputs[1]->type.quantization) {
        const ulna_gpu_weights form = ulna_gpu_weights_of(epilogue->step->gpu, node);
        const bool fits = ulna_sums_fit_int32(&node->inputs[0]->type, &node->inputs[1]->type, bias,
                                              ulna_gpu_count_terms(&form));
        sum = fits ? ULNA_INT32 : ULNA_INT64;
    }
    if (bias) {
        const ulna_gpu_term term = ulna_gpu_channel_element(epilogue, bias);
        ulna_gpu_link(epilogue, sum, "%s_add(%s, %s)", sum == ULNA_FLOAT32 ? "real" : "integer",
                      epilogue->value.text, term.text);
    }
}

ulna_gpu_epilogue ulna_gpu_product_epilogue(ulna_gpu_step *step, ulna_dtype sum,
                                            const ulna_tensor *input_scales) {
    const ulna_node *node = step->last;
    const ulna_tensor *output = node->outputs[0];
    const ulna_clamp *clamp = node->op == &ulna_op_matmul
                                  ? &((const ulna_matmul_attrs *)node->attrs)->clamp
                                  : &((const ulna_conv_attrs *)node->attrs)->clamp;
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, sum, output);
    epilogue.knows_channel = node->inputs[1]->shape.rank > 1;
    if (input_scales) {
        const ulna_gpu_term row_scale = ulna_gpu_element(&epilogue, input_scales);
        ulna_gpu_link(&epilogue, ULNA_FLOAT32, "(float)v0 * (%s * %s)", row_scale.text,
                      channel_scale(&epilogue, node).text);
    }
    link_bias(&epilogue, node, input_scales ? ULNA_FLOAT32 : sum);
    if (node->inputs[0]->type.quantization && ulna_takes_scaled_sums(&output->type)) {
        ulna_gpu_link(&epilogue, ULNA_FLOAT32, "(float)%s * %s", epilogue.value.text,
                      channel_scale(&epilogue, node).text);
    }
    if (output->type.quantization) {
        ulna_gpu_link_requantize(&epilogue, &output->type, clamp);
    } else {
        ulna_gpu_link_result(&epilogue, &output->type, clamp);
    }
    return epilogue;
}

// The kernel is named when a tile is chosen.
static ulna_gpu_launch start_launch(ulna_gpu_step *step, const operands *all) {
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, NULL, all->input);
    launch.buffers[2] = all->weights;
    ulna_gpu_define_type(&launch, "WEIGHTS", all->form.dtype);
    return launch;
}

static int spatial_axes(const ulna_node *node) {
    return node->inputs[0]->shape.rank == 5 ? 3 : 2;
}

static void plan_depthwise(ulna_gpu_step *step, const operands *all) {
    const ulna_window window = ulna_conv_window(step->node);
    const int64_t channels = ulna_tensor_dim(all->input, -1);
    const int64_t multiplier = all->form.columns / channels;
    ulna_gpu_launch launch = start_launch(step, all);
    ulna_gpu_define(&launch, "SPATIAL_AXES", spatial_axes(step->node));
    ulna_gpu_epilogue epilogue = ulna_gpu_product_epilogue(step, all->form.sum, all->input_scales);
    const int width = ulna_gpu_epilogue_end(&epilogue, &launch, multiplier == 1 ? channels : 1, 4);
    ulna_gpu_stencil stencil = {
        .channels = (unsigned)channels,
        .padded_columns = (unsigned)all->form.padded_columns,
        .zero_point = ulna_type_zero_point(&all->input->type, 0),
        .packets = ulna_gpu_divisor_of(all->form.columns / width),
        .multiplier = ulna_gpu_divisor_of(multiplier),
        .window = ulna_gpu_window_of(step, &window),
    };
    ulna_gpu_submit_depthwise(&launch, window.batch, width, &stencil);
}

// Each row of the input and of the output has a run of channels for each matrix.
static void describe_rows(const ulna_gpu_weights *form, int64_t rows, ulna_gpu_product *product) {
    product->rows = (unsigned)rows;
    product->row_stride = (unsigned)(form->matrices * form->inputs);
    product->depth_stride = 1;
    product->output_row_stride = (unsigned)(form->matrices * form->columns);
    product->output_matrix_stride = product->channel_matrix_stride = (unsigned)form->columns;
    const int64_t weights_stride =
        form->is_depthwise ? form->columns : (int64_t)product->depth * form->padded_columns;
    ulna_gpu_indexer_add_axis(&product->matrices, form->matrices, form->inputs, weights_stride);
}

// Without a stride, a transposed convolution is a plain one whose taps run backwards.
static void reverse_taps(ulna_gpu_window *window) {
    ulna_gpu_window_axis *const axes[] = {&window->z, &window->y, &window->x};
    for (size_t i = 0; i < ULNA_COUNT_OF(axes); i++) {
        axes[i]->dilation = -axes[i]->dilation;
        axes[i]->pad_before = -axes[i]->pad_before;
    }
}

// Returns the count of matrices, and in `out_axes` the kernel's SPATIAL_AXES.
static int64_t describe_conv(ulna_gpu_step *step, const ulna_gpu_weights *form,
                             ulna_gpu_product *product, int *out_axes) {
    const ulna_window window = ulna_conv_window(step->node);
    int64_t rows = window.batch;
    for (int i = 0; i < ULNA_MAX_SPATIAL; i++) {
        rows *= window.axes[i].output;
    }
    *out_axes = ulna_gpu_is_pointwise(&window) ? 0 : spatial_axes(step->node);
    describe_rows(form, rows, product);
    product->window = ulna_gpu_window_of(step, &window);
    if (step->node->op == &ulna_op_conv_transpose) {
        reverse_taps(&product->window);
    }
    return form->matrices;
}

// Returns the count of matrices. A batch of inputs with the same weights is one tall matrix.
static int64_t describe_matmul(const ulna_node *node, const ulna_gpu_weights *form,
                               ulna_gpu_product *product) {
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(node);
    const int64_t batch = ulna_shape_count(&geometry.batch);
    const bool is_tall = form->matrices == 1 && geometry.a_row_stride == geometry.depth;
    product->rows = (unsigned)(geometry.rows * (is_tall ? batch : 1));
    product->row_stride = (unsigned)geometry.a_row_stride;
    product->depth_stride = (unsigned)geometry.a_depth_stride;
    product->output_row_stride = (unsigned)form->columns;
    product->output_matrix_stride = (unsigned)(geometry.rows * form->columns);
    for (int axis = geometry.batch.rank - 1; axis >= 0 && !is_tall; axis--) {
        ulna_gpu_indexer_add_axis(
            &product->matrices, geometry.batch.dims[axis], geometry.a_batch_strides[axis],
            geometry.b_batch_strides[axis] / form->columns * form->padded_columns);
    }
    return is_tall ? 1 : batch;
}

static ulna_gpu_product start_product(const operands *all) {
    const ulna_gpu_weights *form = &all->form;
    return (ulna_gpu_product){
        .columns = (unsigned)form->columns,
        .depth = (unsigned)(form->taps * form->inputs),
        .padded_columns = (unsigned)form->padded_columns,
        .zero_point = ulna_type_zero_point(&all->input->type, 0),
        .inputs = ulna_gpu_divisor_of(form->inputs),
    };
}

// The kernels that multiply runs of bytes count the depth in those.
static void count_in_runs(ulna_gpu_product *product, const ulna_gpu_weights *form) {
    product->depth /= form->run;
    product->row_stride /= form->run;
    product->inputs = ulna_gpu_divisor_of(form->inputs / form->run);
    for (int k = 0; k < product->matrices.rank; k++) {
        product->matrices.axes[k].strides[0] /= form->run;
        product->matrices.axes[k].strides[1] /= form->run;
    }
}

static void submit_plain(ulna_gpu_epilogue *epilogue, const operands *all, int64_t matrices,
                         int axes, const ulna_gpu_product *product) {
    ulna_gpu_plain_product plain = {
        .count = (unsigned)(matrices * product->rows * product->columns),
        .first_weight = (unsigned)all->first_weight,
        .is_interleaved = all->form.is_for_tensor_cores,
        .run = ulna_gpu_divisor_of(all->form.run),
        .product = *product,
    };
    plain.product.row_tiles = ulna_gpu_divisor_of(product->rows);
    plain.product.column_tiles = ulna_gpu_divisor_of(product->columns);
    if (axes == 0) { // Each row is a picture of one pixel.
        const ulna_gpu_divisor one = ulna_gpu_divisor_of(1);
        const ulna_gpu_window_axis unit = {.output = one, .taps = one, .stride = one, .input = 1};
        plain.product.window = (ulna_gpu_window){unit, unit, unit};
    }
    ulna_gpu_launch launch = start_launch(epilogue->step, all);
    launch.kernel = "plain";
    ulna_gpu_epilogue_end(epilogue, &launch, 1, 1);
    ulna_gpu_cover(&launch, plain.count);
    ulna_gpu_submit(&launch, &plain, sizeof plain);
}

bool ulna_gpu_submit_probe(ulna_gpu_step *step) {
    const ulna_gpu_weights form = ulna_gpu_weights_of(step->gpu, step->node);
    if (step->node->op == &ulna_op_recurrent || form.is_spread ||
        form.hybrid != ULNA_HYBRID_FLOAT) {
        return false;
    }
    operands all = {.form = form, .input = step->node->inputs[0]};
    make_plain(step->node, &all);
    ulna_gpu_epilogue epilogue = ulna_gpu_product_epilogue(step, form.sum, NULL);
    submit_plain(&epilogue, &all, 1, 0, &(ulna_gpu_product){.rows = 1, .columns = 1});
    return true;
}

static void submit_product(ulna_gpu_epilogue *epilogue, const operands *all, int64_t matrices,
                           int axes, ulna_gpu_product *product) {
    ulna_gpu_step *step = epilogue->step;
    const ulna_gpu_weights *form = &all->form;
    if (all->is_plain) {
        submit_plain(epilogue, all, matrices, axes, product);
        return;
    }
    count_in_runs(product, form);
    const int input_width = ulna_gpu_packet_width(
        product->depth_stride == 1 ? form->inputs / form->run : 1,
        ulna_gpu_uses_dot_products(form) ? 4 : ulna_gpu_widest(all->input->type.dtype));
    ulna_gpu_launch launch = start_launch(step, all);
    ulna_gpu_define(&launch, "SPATIAL_AXES", axes);
    ulna_gpu_define(&launch, "BATCHED", matrices > 1);
    ulna_gpu_define(&launch, "INPUT_WIDTH", input_width);
    ulna_gpu_define(&launch, "WEIGHT_WIDTH", ulna_gpu_weights_width(form));
    if (ulna_gpu_uses_dot_products(form)) {
        ulna_gpu_define(&launch, "DOTS", 1);
        ulna_gpu_define(&launch, "IS_UNSIGNED", all->input->type.dtype == ULNA_UINT8);
    }
    ulna_gpu_epilogue_end(epilogue, &launch, form->columns, ulna_gpu_weights_width(form));
    ulna_gpu_submit_matrices(&launch, form, matrices, input_width, product);
}

static void plan_matrices(ulna_gpu_step *step, const operands *all) {
    ulna_gpu_product product = start_product(all);
    int axes = 0;
    const int64_t matrices = step->node->op == &ulna_op_matmul
                                 ? describe_matmul(step->node, &all->form, &product)
                                 : describe_conv(step, &all->form, &product, &axes);
    ulna_gpu_epilogue epilogue = ulna_gpu_product_epilogue(step, all->form.sum, all->input_scales);
    submit_product(&epilogue, all, matrices, axes, &product);
}

static const ulna_tensor *submit_row_sums(ulna_gpu_step *step, const operands *all) {
    const ulna_gpu_weights *form = &all->form;
    const int64_t rows = ulna_shape_product(&all->input->shape, 0, all->input->shape.rank - 1);
    const ulna_tensor *sums =
        ulna_gpu_scratch(step, form->sum, &ULNA_SHAPE(rows, form->matrices, form->columns));
    ulna_gpu_product product = start_product(all);
    describe_rows(form, rows, &product);
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, form->sum, sums);
    submit_product(&epilogue, all, form->matrices, 0, &product);
    return sums;
}

const ulna_tensor *ulna_gpu_submit_row_sums(ulna_gpu_step *step) {
    const operands all = prepare(step);
    return step->status == ULNA_OK ? submit_row_sums(step, &all) : NULL;
}

static void plan_spread(ulna_gpu_step *step, const operands *all) {
    const ulna_gpu_weights *form = &all->form;
    const ulna_window window = ulna_conv_window(step->node);
    const int64_t channels = ulna_tensor_dim(step->node->outputs[0], -1);
    const int64_t group_channels = channels / form->matrices;
    ulna_gpu_launch launch = ulna_gpu_launch_of(step, "overlap_add", submit_row_sums(step, all));
    ulna_gpu_define(&launch, "SPATIAL_AXES", spatial_axes(step->node));
    ulna_gpu_epilogue epilogue = ulna_gpu_product_epilogue(step, form->sum, all->input_scales);
    const int width = ulna_gpu_epilogue_end(&epilogue, &launch, group_channels, 4);
    const ulna_gpu_overlap_add parameters = {
        .count = (unsigned)(ulna_shape_count(&epilogue.output->shape) / width),
        .pixel_stride = (unsigned)(form->matrices * form->columns),
        .group_stride = (unsigned)form->columns,
        .group_channels = ulna_gpu_divisor_of(group_channels),
        .packets = ulna_gpu_divisor_of(channels / width),
        .window = ulna_gpu_window_of(step, &window),
    };
    ulna_gpu_cover(&launch, parameters.count);
    ulna_gpu_submit(&launch, &parameters, sizeof parameters);
}

static void plan_winograd(ulna_gpu_step *step, const operands *all) {
    const operands inner = {.form = ulna_gpu_winograd_weights(&all->form),
                            .input = ulna_gpu_submit_winograd_input(step, &all->form),
                            .weights = all->weights};
    if (!inner.input) {
        return;
    }
    const ulna_gpu_weights *form = &inner.form;
    const int64_t products = inner.input->shape.dims[0];
    const int64_t tiles = inner.input->shape.dims[1];
    const ulna_tensor *sums =
        ulna_gpu_scratch(step, ULNA_FLOAT32, &ULNA_SHAPE(products, tiles, form->columns));
    ulna_gpu_product product = start_product(&inner);
    product.rows = (unsigned)tiles;
    product.row_stride = (unsigned)form->inputs;
    product.depth_stride = 1;
    product.output_row_stride = (unsigned)form->columns;
    product.output_matrix_stride = (unsigned)(tiles * form->columns);
    ulna_gpu_indexer_add_axis(&product.matrices, products, tiles * form->inputs,
                              form->inputs * form->padded_columns);
    ulna_gpu_epilogue epilogue = ulna_gpu_epilogue_start(step, ULNA_FLOAT32, sums);
    submit_product(&epilogue, &inner, products, 0, &product);
    epilogue = ulna_gpu_product_epilogue(step, all->form.sum, all->input_scales);
    ulna_gpu_submit_winograd_output(&epilogue, &all->form, sums);
}

void ulna_gpu_plan_product(ulna_gpu_step *step) {
    const ulna_gpu_packed *packed = step->node->packed;
    const operands all = prepare(step);
    if (step->status != ULNA_OK) {
        return;
    }
    (all.form.is_spread      ? plan_spread
     : all.is_plain          ? plan_matrices
     : packed->is_winograd   ? plan_winograd
     : all.form.is_depthwise ? plan_depthwise
                             : plan_matrices)(step, &all);
}
