// Fused attention. The queries of all the heads that share a key head go through the kernels
// together, in blocks, so that a group reads its keys and values once.
#include "backends/cpu/kernels/attention.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/jobs.h"
#include "backends/cpu/operators.h"

enum {
    FEW_ROWS = 9 // The most for which `attend_rows` is the quicker kernel.
};

// A decoder has too few key heads to keep the threads even, so each is cut into parts along its
// keys. The count does not depend on the threads, and so neither do the results.
enum {
    ENOUGH_ITEMS = 24,
    MAX_PARTS = 8,
    MIN_PART_KEYS = 2 * ULNA_ATTENTION_TILE,
};

// What a part leaves for each row, in floats.
enum {
    PART_LARGEST,
    PART_TOTAL,
    PART_OUTPUT
};

typedef struct attention_job {
    const ulna_attention_kernels *kernels;
    const ulna_node *node;
    ulna_attention_geometry geometry;
    int64_t group;  // Query heads for each key head.
    int64_t rows;   // Queries for each key head, by token and then head.
    int64_t blocks; // Into which those are cut, at multiples of `lanes`.
    int64_t lanes;
    int64_t parts;
    ulna_tensor *partials; // [batch, key heads, rows, parts, PART_OUTPUT + value size]; or NULL.
    ulna_mapper from_floats;
} attention_job;

static char *vector_at(const ulna_tensor *tensor, const ulna_heads *set, int64_t entry,
                       int64_t head, int64_t token) {
    return tensor && tensor->data
               ? (char *)tensor->data +
                     ulna_heads_index(set, entry, head, token) * ulna_element_bytes(tensor)
               : NULL;
}

static ulna_attention_operand operand_of(const ulna_tensor *tensor, const ulna_heads *set,
                                         int64_t entry, int64_t head) {
    return (ulna_attention_operand){vector_at(tensor, set, entry, head, 0), tensor->type.dtype,
                                    set->size, set->token_stride * ulna_element_bytes(tensor)};
}

// `unit` counts the key heads of all batch entries.
static char *output_of(const attention_job *job, int64_t unit, int64_t row) {
    const ulna_attention_geometry *all = &job->geometry;
    return vector_at(job->node->outputs[0], &all->output, unit / all->key.heads,
                     unit % all->key.heads * job->group + row % job->group, row / job->group);
}

// Fills in the block's rows, which start at row `first` of the unit.
static void describe_block(const attention_job *job, int64_t unit, int64_t first,
                           ulna_attention_block *block) {
    const ulna_attention_geometry *all = &job->geometry;
    ulna_tensor *const *inputs = job->node->inputs;
    const ulna_attention_attrs *attrs = job->node->attrs;
    const ulna_tensor *mask = inputs[ULNA_ATTENTION_MASK];
    const int64_t entry = unit / all->key.heads;
    const int64_t key_head = unit % all->key.heads;
    block->key = operand_of(inputs[ULNA_ATTENTION_KEY], &all->key, entry, key_head);
    block->value = operand_of(inputs[ULNA_ATTENTION_VALUE], &all->value, entry, key_head);
    block->query_dtype = block->output_dtype = inputs[ULNA_ATTENTION_QUERY]->type.dtype;
    block->mask_dtype = mask ? mask->type.dtype : ULNA_FLOAT32;
    block->mask_stride_bytes = mask && all->mask.size > 1 ? ulna_element_bytes(mask) : 0;
    block->scale = attrs->scale;
    block->softcap = attrs->softcap;

    const char *queries = vector_at(inputs[ULNA_ATTENTION_QUERY], &all->query, entry, 0, 0);
    const char *masks = vector_at(mask, &all->mask, entry, 0, 0);
    char *outputs = vector_at(job->node->outputs[0], &all->output, entry, 0, 0);
    const int bytes = ulna_element_bytes(job->node->outputs[0]);
    const int mask_bytes = mask ? ulna_element_bytes(mask) : 0;
    int64_t token = first / job->group;
    int64_t member = first % job->group;
    ulna_key_range untrimmed = {0};
    for (int i = 0; i < block->row_count; i++) {
        const int64_t head = key_head * job->group + member;
        const ulna_key_range keys = ulna_attention_keys(job->node, all, entry, token);
        ulna_attention_row *row = &block->rows[i];
        *row = (ulna_attention_row){
            .query =
                queries ? queries + ulna_heads_index(&all->query, 0, head, token) * bytes : NULL,
            .mask =
                masks ? masks + ulna_heads_index(&all->mask, 0, head, token) * mask_bytes : NULL,
            .output = outputs + ulna_heads_index(&all->output, 0, head, token) * bytes,
            .keys = keys};
        if (i && row->mask == row[-1].mask && keys.first == untrimmed.first &&
            keys.end == untrimmed.end) {
            row->keys = row[-1].keys;
            row->sees_any = row[-1].sees_any;
        } else if (row->mask) {
            job->kernels->trim(block, row);
        }
        untrimmed = keys;
        block->end_key = ulna_max(i ? block->end_key : 0, row->keys.end);
        if (++member == job->group) {
            member = 0;
            token++;
        }
    }
}

// The items are the blocks of all units.
static void attend_blocks(const void *state, const ulna_share *share) {
    const attention_job *job = state;
    const int64_t vectors = ulna_divide_up(job->rows, job->lanes);
    for (int64_t item = share->first; item < share->end; item++) {
        const int64_t index = item % job->blocks;
        const int64_t first = ulna_part_start(vectors, index, job->blocks) * job->lanes;
        const int64_t end = ulna_part_start(vectors, index + 1, job->blocks) * job->lanes;
        ulna_attention_row rows[ULNA_ATTENTION_ROWS];
        ulna_attention_block block = {.rows = rows,
                                      .row_count = (int)(ulna_min(end, job->rows) - first),
                                      .scratch = share->scratch};
        describe_block(job, item / job->blocks, first, &block);
        if (block.row_count > FEW_ROWS) {
            // A hidden NaN may be what spoiled a row, and only the other kernel leaves that out.
            const uint64_t spoiled = job->kernels->attend_columns(&block);
            block.row_count = 0;
            for (uint64_t left = spoiled; left; left &= left - 1) {
                rows[block.row_count++] = rows[__builtin_ctzll(left)];
            }
        }
        if (block.row_count) {
            job->kernels->attend_rows(&block);
        }
    }
}

static float *partial_at(const attention_job *job, int64_t unit, int64_t row, int64_t part) {
    return (float *)job->partials->data + ((unit * job->rows + row) * job->parts + part) *
                                              (PART_OUTPUT + job->geometry.value.size);
}

// Leaves each row only its keys in one part of them. Returns whether there are any.
static bool keep_part(const attention_job *job, int64_t part, ulna_attention_block *block) {
    int64_t first = INT64_MAX;
    const int64_t end = block->end_key;
    for (int i = 0; i < block->row_count; i++) {
        first = ulna_min(first, block->rows[i].keys.first);
    }
    const int64_t keys = ulna_round_up(
        ulna_max(ulna_divide_up(end - first, job->parts), MIN_PART_KEYS), ULNA_ATTENTION_TILE);
    for (int i = 0; i < block->row_count; i++) {
        ulna_key_range *range = &block->rows[i].keys;
        range->first = ulna_max(range->first, first + part * keys);
        range->end = ulna_max(ulna_min(range->end, first + (part + 1) * keys), range->first);
    }
    return first + part * keys < end;
}

// The items are the parts of all units, each of which is one block.
static void attend_parts(const void *state, const ulna_share *share) {
    const attention_job *job = state;
    ulna_attention_row whole[ULNA_ATTENTION_ROWS];
    ulna_attention_row rows[ULNA_ATTENTION_ROWS];
    ulna_attention_block block = {.row_count = (int)job->rows, .scratch = share->scratch};
    for (int64_t item = share->first; item < share->end; item++) {
        const int64_t unit = item / job->parts;
        const int64_t part = item % job->parts;
        if (item == share->first || part == 0) {
            block.rows = whole;
            describe_block(job, unit, 0, &block);
            block.rows = rows;
            block.output_dtype = ULNA_FLOAT32;
        }
        for (int i = 0; i < block.row_count; i++) {
            rows[i] = whole[i];
            rows[i].output = (char *)(partial_at(job, unit, i, part) + PART_OUTPUT);
        }
        if (keep_part(job, part, &block)) {
            job->kernels->attend_rows(&block);
        }
        for (int i = 0; i < block.row_count; i++) {
            partial_at(job, unit, i, part)[PART_LARGEST] =
                rows[i].total == 0 ? -INFINITY : rows[i].largest;
            partial_at(job, unit, i, part)[PART_TOTAL] = rows[i].total;
        }
    }
}

// The items are the rows of all units. Each part's output counts by its share of the softmax.
static void merge_parts(const void *state, const ulna_share *share) {
    const attention_job *job = state;
    const int64_t size = job->geometry.value.size;
    for (int64_t item = share->first; item < share->end; item++) {
        const int64_t unit = item / job->rows;
        const int64_t row = item % job->rows;
        float largest = -INFINITY;
        for (int64_t part = 0; part < job->parts; part++) {
            largest = fmaxf(largest, partial_at(job, unit, row, part)[PART_LARGEST]);
        }
        float weights[MAX_PARTS];
        float total = 0;
        for (int64_t part = 0; part < job->parts; part++) {
            const float *partial = partial_at(job, unit, row, part);
            weights[part] = partial[PART_TOTAL] == 0
                                ? 0
                                : partial[PART_TOTAL] * expf(partial[PART_LARGEST] - largest);
            total += weights[part];
        }
        float *sums = job->from_floats.kernel ? share->scratch : (float *)output_of(job, unit, row);
        memset(sums, 0, (size_t)size * sizeof *sums);
        for (int64_t part = 0; part < job->parts; part++) {
            const float *partial = partial_at(job, unit, row, part);
            if (partial[PART_TOTAL] != 0) {
                job->kernels->add_scaled(partial + PART_OUTPUT, weights[part] / total, size, sums);
            }
        }
        ulna_from_floats(&job->from_floats, sums, size, output_of(job, unit, row));
    }
}

static ulna_status add_attention(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    attention_job job = {.kernels = jobs->cpu->kernels.attention,
                         .node = node,
                         .geometry = ulna_attention_geometry_of(node),
                         .lanes = jobs->cpu->kernels.lanes,
                         .from_floats =
                             ulna_cpu_from_floats(jobs->cpu, &node->outputs[0]->type, NULL)};
    const ulna_attention_geometry *all = &job.geometry;
    const int64_t units = all->batch * all->key.heads;
    job.group = all->query.heads / all->key.heads;
    job.rows = all->query.tokens * job.group;
    job.blocks = ulna_divide_up(job.rows, ULNA_ATTENTION_ROWS);
    const bool is_wide = job.rows > FEW_ROWS;
    const bool is_cut = !is_wide && units < ENOUGH_ITEMS && all->keys > MIN_PART_KEYS;
    job.parts = is_cut ? ulna_min(ulna_divide_up(ENOUGH_ITEMS, units), MAX_PARTS) : 1;

    const double products_per_cycle = is_wide ? 14 : 6;
    const double score_cycles = 2 + (double)(all->key.size + all->value.size) / products_per_cycle;
    if (is_cut) {
        const ulna_shape shape =
            ULNA_SHAPE(units, job.rows, job.parts, PART_OUTPUT + all->value.size);
        ULNA_TRY(ulna_jobs_temporary(jobs, ULNA_TYPE(ULNA_FLOAT32), &shape, &job.partials, error));
    }
    const int64_t scratch_floats = ulna_attention_scratch_floats(all->key.size, all->value.size);
    ULNA_TRY(ulna_jobs_add(
        jobs,
        &(ulna_job){.work = is_cut ? attend_parts : attend_blocks,
                    ULNA_STATE(job),
                    .items = units * job.blocks * job.parts,
                    .cycles = (double)(units * job.rows) * (double)all->keys * score_cycles,
                    .scratch_bytes = scratch_floats * (int64_t)sizeof(float)},
        error));
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = merge_parts,
                                     ULNA_STATE(job),
                                     .items = is_cut ? units * job.rows : 0,
                                     .scratch_bytes = all->value.size * (int64_t)sizeof(float)},
                         error);
}

static ulna_status supports_attention(const ulna_cpu *cpu, const ulna_node *node,
                                      ulna_error *reason) {
    (void)cpu;
    bool takes = true;
    for (int i = 0; i <= ULNA_ATTENTION_MASK; i++) {
        takes &= !node->inputs[i] || node->inputs[i]->type.dtype != ULNA_FLOAT64;
    }
    return ulna_cpu_takes_types(takes, node, reason);
}

ULNA_DEFINE_CPU_OPERATOR(attention, supports_attention, NULL);
