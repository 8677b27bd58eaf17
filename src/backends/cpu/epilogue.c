// An epilogue is a chain whose first input is the block itself.
#include "backends/cpu/epilogue.h"

#include "backends/cpu/elementwise/chain.h"

ulna_status ulna_epilogue_plan(const ulna_cpu *cpu, ulna_node *producer,
                               const ulna_plan_context *context, ulna_epilogue *out_epilogue,
                               ulna_error *error) {
    const ulna_tensor *result = producer->outputs[0];
    *out_epilogue = (ulna_epilogue){.last = producer};
    ulna_node *node = producer;
    for (int length = 0; length < ULNA_CHAIN_MAX_NODES; length++) {
        node = ulna_chain_follower(cpu, node, context);
        if (!node || !ulna_chain_fits_rows(producer->next, node)) {
            break;
        }
        if (ulna_element_bytes(node->outputs[0]) == ulna_element_bytes(result)) {
            out_epilogue->last = node;
        }
    }
    if (out_epilogue->last == producer) {
        return ULNA_OK;
    }
    ulna_chain *chain;
    ULNA_TRY_NEW(chain, context->arena, 1, error);
    ULNA_TRY(ulna_chain_plan(cpu, producer->next, out_epilogue->last, result, true, context->arena,
                             chain, error));
    out_epilogue->chain = chain;
    out_epilogue->stage_count = chain->stage_count;
    return ULNA_OK;
}

void ulna_epilogue_apply(const ulna_epilogue *epilogue, const ulna_block *block) {
    if (epilogue->chain) {
        ulna_chain_run(epilogue->chain, 0, block);
    }
}
