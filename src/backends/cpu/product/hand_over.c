// Changes the last rounding or table of a writer, to suit the product that reads its bytes.
#include "backends/cpu/product/hand_over.h"

#include "backends/cpu/elementwise/chain.h"
#include "ops/conv.h"
#include "ops/matmul.h"

static bool flips_bytes(const ulna_filter *filter) {
    return filter->flip && ulna_dtype_bits(filter->layout->input) == 8;
}

void ulna_hand_over_rounding(ulna_rounding *rounding, ulna_dtype dtype, ulna_filter *reader) {
    if (flips_bytes(reader)) {
        const int32_t shift = ulna_filter_zero_point(reader, dtype, 0);
        *rounding = (ulna_rounding){rounding->zero_point + shift, rounding->min + shift,
                                    rounding->max + shift};
        reader->flip = 0;
    }
}

static ulna_status hand_over_chain(const ulna_chain *writer, ulna_dtype dtype, ulna_filter *reader,
                                   ulna_arena *arena, ulna_error *error) {
    ulna_map_settings *last = &writer->stages[writer->stage_count - 1].mapper.settings;
    if (last->rounding.min < last->rounding.max) {
        ulna_hand_over_rounding(&last->rounding, dtype, reader);
    } else if (flips_bytes(reader) && last->table && ulna_dtype_bits(last->dtype) == 8) {
        const ulna_byte_table *table = last->table;
        ulna_byte_table *flipped;
        ULNA_TRY_NEW(flipped, arena, 1, error);
        for (size_t i = 0; i < ULNA_COUNT_OF(table->entries); i++) {
            flipped->entries[i] = table->entries[i] ^ reader->flip;
        }
        ulna_byte_table_finish(flipped);
        last->table = flipped;
        reader->flip = 0;
    }
    return ULNA_OK;
}

static ulna_status hand_over_bytes(ulna_product *writer, ulna_filter *reader, ulna_arena *arena,
                                   ulna_error *error) {
    const ulna_dtype dtype = writer->result->type.dtype;
    if (writer->epilogue.chain) {
        return hand_over_chain(writer->epilogue.chain, dtype, reader, arena, error);
    }
    if (writer->store.kind == ULNA_STORE_QUANTIZED) {
        ulna_hand_over_rounding(&writer->store.rounding, dtype, reader);
    }
    return ULNA_OK;
}

ulna_status ulna_hand_over(ulna_product *writer, ulna_filter *reader, ulna_arena *arena,
                           ulna_error *error) {
    if (writer->store.kind == ULNA_STORE_QUANTIZED && !writer->epilogue.chain &&
        reader->depthwise && reader->layout->input == ULNA_FLOAT32) {
        writer->store.kind = ULNA_STORE_DEQUANTIZED;
        writer->store.level = 1;
    }
    return hand_over_bytes(writer, reader, arena, error);
}

// Gives a filter that may be changed, if the next node has one that flips `last`'s bytes; or NULL.
// The node is the plan's own copy, but its filter is the compiled model's.
static ulna_status own_next_filter(const ulna_node *last, const ulna_plan_context *context,
                                   ulna_filter **out_filter, ulna_error *error) {
    ulna_node *next = ulna_fusion_match(context, last, &(ulna_fusion_pattern){.max_nodes = 1});
    *out_filter = NULL;
    if (next && (next->op == &ulna_op_conv || next->op == &ulna_op_matmul) && next->packed &&
        ulna_type_is_q8(&last->outputs[0]->type) && flips_bytes(next->packed)) {
        ULNA_TRY_NEW(*out_filter, context->arena, 1, error);
        **out_filter = *(const ulna_filter *)next->packed;
        next->packed = *out_filter;
    }
    return ULNA_OK;
}

ulna_status ulna_hand_product_on(ulna_product *writer, const ulna_plan_context *context,
                                 ulna_error *error) {
    ulna_filter *reader;
    ULNA_TRY(own_next_filter(writer->epilogue.last, context, &reader, error));
    return reader ? hand_over_bytes(writer, reader, context->arena, error) : ULNA_OK;
}

ulna_status ulna_hand_chain_on(const ulna_chain *writer, const ulna_node *last,
                               const ulna_plan_context *context, ulna_error *error) {
    ulna_filter *reader;
    ULNA_TRY(own_next_filter(last, context, &reader, error));
    return reader ? hand_over_chain(writer, last->outputs[0]->type.dtype, reader, context->arena,
                                    error)
                  : ULNA_OK;
}
