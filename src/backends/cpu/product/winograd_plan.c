// Decides whether Winograd pays, and divides its work and its scratch memory.
#include "backends/cpu/product/winograd.h"

// Bounds on the transformed input and weights that a thread holds.
enum {
    MAX_BLOCK_TILES = 72,
    MAX_FUSED_TILES = 16,
    MAX_HELD_BYTES = 4 << 20
};
// What transforming one vector costs, in cycles.
enum {
    INPUT_CYCLES = 130,
    OUTPUT_CYCLES = 160,
    WEIGHT_CYCLES = 80,
    FUSED_WEIGHT_CYCLES = 30, // For each group of tiles.
    TILE_CYCLES = 100         // For each tile, whatever its channels.
};

// The estimate must come under this share of the direct algorithm's.
static const double WORTHWHILE = 0.85;

// A panel of one strip is slow, so if wider panels leave none over, they take it in.
static void cut_panels(winograd_step *step, int64_t most_strips) {
    const int64_t strips = step->product.filter.group_strips;
    const bool takes_one_more = strips % most_strips == 1 && strips % (most_strips + 1) == 0;
    step->panel_strips = most_strips + takes_one_more;
    step->panels = ulna_divide_up(strips, step->panel_strips);
}

static winograd_step divide_work(const ulna_product *product, int threads) {
    const ulna_kernels *kernels = &product->cpu->kernels;
    const ulna_window_axis *axes = product->window.axes;
    const int64_t l2_bytes = product->cpu->l2_bytes;
    const bool is_float = product->filter.layout->sums == ULNA_FLOAT32;
    const ulna_winograd_kernels *transforms =
        is_float ? kernels->float_winograd : kernels->int16_winograd;
    winograd_step step = {
        .product = *product,
        .kernels = transforms,
        .tiles_across = ulna_divide_up(axes[ULNA_WIDTH].output, OUTPUTS),
        .tiles_down = ulna_divide_up(axes[ULNA_HEIGHT].output, OUTPUTS),
        .k_groups = product->filter.k_groups / 3,
    };
    step.tap_bytes = product->filter.strip_bytes / TAPS;
    step.packed_group_bytes = step.tap_bytes / step.k_groups;
    step.tiles = product->window.batch * step.tiles_down * step.tiles_across;
    step.tile_bytes = ulna_round_up(step.k_groups * 4, vector_bytes(&step));

    const int64_t tasks = ulna_cpu_task_count(ulna_product_cycles(product) / 3, threads);
    const int64_t helpers = ulna_min(tasks, threads);
    const int64_t rows = kernels->float_gemm->mr;
    const bool fuses = kernels->fused_winograd && product->filter.layout->weights == ULNA_FLOAT32 &&
                       step.tiles <= MAX_FUSED_TILES;
    // Threads that share out the tiles keep to their own pixels, but each takes all the weights.
    const bool shares_tiles =
        product->filter.set_bytes <= l2_bytes / 2 &&
        (fuses ? step.tiles % (helpers * GROUP_TILES) == 0 : step.tiles >= 2 * helpers * rows);
    const int64_t least_blocks = shares_tiles ? helpers : 1;
    const int64_t widest =
        ulna_min(transforms->gemm->nr / kernels->lanes, ULNA_WINOGRAD_MAX_STRIPS - 1);
    const int64_t thread_strips = ulna_divide_up(product->filter.group_strips, helpers);
    cut_panels(&step, shares_tiles ? widest : ulna_clip(thread_strips, fuses ? 1 : 2, widest));

    const int64_t panel_group_bytes = POINTS * step.panel_strips * vector_bytes(&step);
    const int64_t weight_bytes = step.panels * step.k_groups * panel_group_bytes;
    const int64_t most_held =
        step.tiles > MAX_BLOCK_TILES ? ulna_min(8 * l2_bytes, MAX_HELD_BYTES) : l2_bytes / 2;
    step.holds_weights = !fuses && weight_bytes <= most_held && step.tiles >= helpers * rows;
    step.column_parts = shares_tiles || step.holds_weights ? 1 : ulna_min(step.panels, tasks);
    if (fuses) {
        step.blocks = least_blocks;
        step.fused_groups = ulna_divide_up(step.tiles, step.blocks * GROUP_TILES);
    } else if (step.holds_weights) {
        const int64_t fitting = l2_bytes / 2 / (POINTS * step.tile_bytes + panel_group_bytes);
        const int64_t most = ulna_clip(fitting - fitting % rows, 3 * rows, 6 * rows);
        step.blocks =
            ulna_min(ulna_round_up(ulna_divide_up(step.tiles, most), helpers), step.tiles);
        step.piece_groups = step.k_groups;
    } else {
        const int64_t most = ulna_max(l2_bytes / 3 / panel_group_bytes, 16);
        step.piece_groups = ulna_divide_up(step.k_groups, ulna_divide_up(step.k_groups, most));
        step.blocks = ulna_round_up(ulna_divide_up(step.tiles, MAX_BLOCK_TILES), least_blocks);
    }
    step.block_tiles =
        fuses ? step.fused_groups * GROUP_TILES : ulna_divide_up(step.tiles, step.blocks);
    return step;
}

bool ulna_winograd_pays(const ulna_product *product, int threads) {
    const ulna_window_axis *axes = product->window.axes;
    if (!product->filter.suits_winograd || product->operands.input->shape.rank != 4 ||
        axes[ULNA_HEIGHT].stride != 1 || axes[ULNA_WIDTH].stride != 1 ||
        axes[ULNA_HEIGHT].dilation != 1) {
        return false;
    }
    const winograd_step step = divide_work(product, threads);
    const double strips = (double)product->filter.group_strips;
    const double weights = strips * (double)step.k_groups;
    const double tile_cycles =
        (weights * step.kernels->gemm->cost + strips * 2) * POINTS + strips * OUTPUT_CYCLES +
        (double)step.tile_bytes / (double)vector_bytes(&step) * INPUT_CYCLES + TILE_CYCLES;
    const int64_t tiles = step.fused_groups ? step.blocks * step.block_tiles : step.tiles;
    const double weight_cycles =
        step.fused_groups ? FUSED_WEIGHT_CYCLES * (double)tiles / GROUP_TILES
                          : WEIGHT_CYCLES * (double)(step.holds_weights ? 1 : step.blocks);
    const double cycles = (double)tiles * tile_cycles + weights * weight_cycles;
    return cycles < WORTHWHILE * ulna_product_cycles(product);
}

static int64_t lay_out_scratch(winograd_step *step, int threads) {
    const int64_t row_bytes = step->panel_strips * vector_bytes(step);
    step->input_point_bytes = ulna_odd_lines(step->block_tiles * step->tile_bytes);
    step->input_vector_bytes = vector_bytes(step);
    const int64_t input_bytes = POINTS * step->input_point_bytes;
    if (step->fused_groups) {
        step->input_point_bytes = GROUP_TILES * vector_bytes(step);
        step->input_vector_bytes = step->fused_groups * POINTS * step->input_point_bytes;
    }
    step->weight_point_bytes = ulna_odd_lines(step->piece_groups * row_bytes);
    step->sum_point_bytes = ulna_odd_lines(step->block_tiles * row_bytes);

    const int64_t panels = step->holds_weights ? step->panels : 1;
    step->inputs_at = ulna_scratch_reserve(&step->thread_bytes, input_bytes);
    step->weights_at =
        ulna_scratch_reserve(&step->thread_bytes, panels * POINTS * step->weight_point_bytes);
    step->sums_at = ulna_scratch_reserve(&step->thread_bytes, POINTS * step->sum_point_bytes);
    step->wide_at = ulna_scratch_reserve(&step->thread_bytes, OUTPUTS * OUTPUTS * row_bytes);
    const int64_t staged_pixels = step->is_staged ? SIDE * (MAX_RUN_TILES * OUTPUTS + 2) : 0;
    step->staged_at = ulna_scratch_reserve(&step->thread_bytes, staged_pixels * step->k_groups * 4);

    int64_t bytes = ulna_scratch_for_threads(threads, &step->thread_bytes);
    ulna_product_reserve_filter(&step->product, threads, &bytes);
    step->held_blocks_at = ulna_scratch_reserve(&bytes, threads * (int64_t)sizeof(int64_t));
    return bytes;
}

ulna_status ulna_winograd_plan(const ulna_product *product, const ulna_plan_context *context,
                               ulna_step_spec *out_step, ulna_error *error) {
    winograd_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    *step = divide_work(product, context->threads);
    step->is_staged = product->operands.input->type.dtype != ULNA_FLOAT32 ||
                      step->tile_bytes != step->k_groups * 4;
    if (product->filter.layout->sums == ULNA_FLOAT32) {
        ULNA_TRY_NEW(step->direct, context->arena, 1, error);
        *step->direct = (ulna_direct){.product = *product, .block_rows = MAX_RUN_TILES * OUTPUTS};
        step->direct->product.epilogue.stage_count = 0;
        ULNA_TRY(ulna_direct_plan(step->direct, context->arena, error));
        step->thread_bytes = step->direct->thread_bytes;
    }
    ULNA_TRY_NEW(step->zeros, context->arena, step->tile_bytes, error);
    ULNA_TRY_NEW(step->row_offsets, context->arena, step->block_tiles, error);
    for (int64_t tile = 0; tile < step->block_tiles; tile++) {
        step->row_offsets[tile] = tile * step->tile_bytes;
    }
    const int64_t scratch_bytes = lay_out_scratch(step, context->threads);
    ulna_product_place(product, true, context);
    product->result->split = ulna_split_of(step->blocks * step->column_parts, step->blocks == 1);
    *out_step =
        (ulna_step_spec){.run = ulna_winograd_run, .state = step, .last = product->epilogue.last};
    return ulna_product_finish_step(product, "winograd", scratch_bytes, context, out_step, error);
}
