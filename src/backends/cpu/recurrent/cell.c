// One step of a recurrent cell: a GEMM for all the entries, then each entry's gates as short passes
// of the elementwise kernels. Those round as C does, so a quantized cell has the reference's bits.
#include "backends/cpu/recurrent/cell.h"

#include <string.h>

// out = a `kind` b, within +-limit if that is positive.
static void combine(const ulna_cpu *cpu, ulna_binary_kind kind, const float *a, const float *b,
                    float limit, int64_t count, float *out) {
    const float max = limit > 0 ? limit : INFINITY;
    const ulna_map map = {
        1, count, (char *)out, 0, {{.data = (const char *)a}, {.data = (const char *)b}}};
    cpu->kernels.binary->floats[kind](&map, &(ulna_map_settings){.min = -max, .max = max});
}

static void add(const ulna_cpu *cpu, const float *a, const float *b, int64_t count, float *out) {
    combine(cpu, ULNA_BINARY_ADD, a, b, 0, count, out);
}

static void multiply(const ulna_cpu *cpu, const float *a, const float *b, int64_t count,
                     float *out) {
    combine(cpu, ULNA_BINARY_MUL, a, b, 0, count, out);
}

static void apply(const ulna_cpu *cpu, ulna_unary_kind kind, float alpha, float beta,
                  const float *x, int64_t count, float *out) {
    ulna_map_run(cpu->kernels.unary->floats[kind],
                 &(ulna_map_settings){.alpha = alpha, .beta = beta}, x, count, out);
}

static void bound(const ulna_cpu *cpu, float limit, int64_t count, float *values) {
    if (limit > 0) {
        apply(cpu, ULNA_UNARY_CLAMP, -limit, limit, values, count, values);
    }
}

static void open_gates(const ulna_packed_cell *cell, int which, int64_t count, float *sums) {
    const ulna_mapper *activation = &cell->activations[which];
    bound(cell->cpu, cell->attrs.gate_clip, count, sums);
    ulna_map_run(activation->kernel, &activation->settings, sums, count, sums);
}

static void store(const ulna_mapper *narrowing, const float *values, int64_t count,
                  void *out_target) {
    if (narrowing->kernel) {
        ulna_from_floats(narrowing, values, count, out_target);
    } else {
        memcpy(out_target, values, (size_t)count * sizeof *values);
    }
}

// One entry's part of ulna_cell_rows.
typedef struct entry {
    float *gates; // At first the input's sums.
    float *sums;  // The state's; then spare.
    float *inner_sums;
    void *hidden;
    void *cell;
    void *inner;
} entry;

static void step_rnn(const ulna_packed_cell *cell, const entry *at) {
    add(cell->cpu, at->gates, at->sums, cell->units, at->hidden);
    open_gates(cell, 0, cell->units, at->hidden);
}

// From the state's half of the last gate's sums.
static void finish_gru(const ulna_packed_cell *cell, const entry *at, float *sums) {
    const ulna_cpu *cpu = cell->cpu;
    const int64_t units = cell->units;
    add(cpu, at->gates + 2 * units, sums, units, sums);
    open_gates(cell, 1, units, sums);
    combine(cpu, ULNA_BINARY_SUB, at->hidden, sums, 0, units, at->hidden);
    multiply(cpu, at->gates, at->hidden, units, at->hidden);
    add(cpu, sums, at->hidden, units, at->hidden);
}

static void step_gru(const ulna_packed_cell *cell, const entry *at) {
    const int64_t units = cell->units;
    const float *reset = at->gates + units;
    add(cell->cpu, at->gates, at->sums, 2 * units, at->gates);
    open_gates(cell, 0, 2 * units, at->gates);
    if (cell->inner.rows) {
        multiply(cell->cpu, reset, at->hidden, units, at->inner);
    } else {
        multiply(cell->cpu, reset, at->sums + 2 * units, units, at->sums);
        finish_gru(cell, at, at->sums);
    }
}

static float *finish_gate(const ulna_packed_cell *cell, const entry *at, int gate,
                          const float *state) {
    const ulna_cpu *cpu = cell->cpu;
    const int64_t units = cell->units;
    const int64_t first = gate * units;
    float *values = at->gates + first;
    if (cell->peepholes && gate != ULNA_GATE_PROPOSAL) {
        multiply(cpu, cell->peepholes + first, state, units, at->sums);
        add(cpu, values, at->sums, units, values);
    }
    if (cell->norm_scales) {
        ulna_gate_normalize(values, units);
        multiply(cpu, values, cell->norm_scales + first, units, values);
        add(cpu, values, cell->norm_bias + first, units, values);
    }
    open_gates(cell, gate == ULNA_GATE_PROPOSAL, units, values);
    return values;
}

static void step_lstm(const ulna_packed_cell *cell, const entry *at) {
    const ulna_cpu *cpu = cell->cpu;
    const ulna_coupling coupling = cell->attrs.coupling;
    const int64_t units = cell->units;
    add(cpu, at->gates, at->sums, 4 * units, at->gates);
    float *spare = at->sums + units;
    const float *state = ulna_to_floats(&cell->from_cell, at->cell, units, spare);
    float *input = finish_gate(cell, at, ULNA_GATE_INPUT, state);
    float *forget = finish_gate(cell, at, ULNA_GATE_FORGET, state);
    const float *proposal = finish_gate(cell, at, ULNA_GATE_PROPOSAL, state);
    if (coupling != ULNA_COUPLING_NONE) {
        const bool sets_input = coupling == ULNA_COUPLING_INPUT_FROM_FORGET;
        apply(cpu, ULNA_UNARY_LINEAR, -1, 1, sets_input ? forget : input, units,
              sets_input ? input : forget);
    }
    multiply(cpu, forget, state, units, forget);
    multiply(cpu, input, proposal, units, input);
    combine(cpu, ULNA_BINARY_ADD, forget, input, cell->attrs.cell_clip, units, input);
    store(&cell->to_cell, input, units, at->cell);

    state = ulna_to_floats(&cell->from_cell, at->cell, units, spare);
    const float *output = finish_gate(cell, at, ULNA_GATE_OUTPUT, state);
    ulna_map_run(cell->activations[2].kernel, &cell->activations[2].settings, state, units, input);
    multiply(cpu, output, input, units, input);
    store(cell->inner.rows ? &cell->to_inner : &cell->to_hidden, input, units,
          cell->inner.rows ? at->inner : at->hidden);
}

static void finish_step(const ulna_packed_cell *cell, const entry *at) {
    if (cell->attrs.cell == ULNA_CELL_GRU) {
        finish_gru(cell, at, at->inner_sums);
    } else {
        bound(cell->cpu, cell->attrs.projection_clip, cell->width, at->inner_sums);
        store(&cell->to_hidden, at->inner_sums, cell->width, at->hidden);
    }
}

typedef void entry_step(const ulna_packed_cell *cell, const entry *at);

static void for_each_entry(entry_step *step, const ulna_packed_cell *cell,
                           const ulna_cell_rows *rows, int64_t time, float *input_sums,
                           int64_t input_stride) {
    const int64_t cell_bytes = cell->to_cell.kernel ? sizeof(int16_t) : sizeof(float);
    for (int64_t i = 0; i < rows->count; i++) {
        if (time < rows->lengths[i]) {
            step(cell,
                 &(entry){.gates = input_sums + i * input_stride,
                          .sums = rows->sums + i * rows->sum_stride,
                          .inner_sums = rows->inner_sums + i * rows->sum_stride,
                          .hidden = rows->hidden + i * cell->width * cell->element_bytes,
                          .cell = rows->cell ? rows->cell + i * cell->units * cell_bytes : NULL,
                          .inner = rows->inner + i * cell->units * cell->element_bytes});
        }
    }
}

void ulna_cell_step(const ulna_packed_cell *cell, const ulna_cell_rows *rows, int64_t time,
                    float *input_sums, int64_t input_stride) {
    static entry_step *const STEPS[] = {
        [ULNA_CELL_RNN] = step_rnn, [ULNA_CELL_GRU] = step_gru, [ULNA_CELL_LSTM] = step_lstm};
    ulna_cell_vectors vectors = {.count = rows->count,
                                 .data = rows->hidden,
                                 .staged = rows->staged,
                                 .sums = rows->sums,
                                 .sum_stride = rows->sum_stride,
                                 .pool = rows->pool};
    ulna_cell_multiply(&cell->hidden, &vectors);
    for_each_entry(STEPS[cell->attrs.cell], cell, rows, time, input_sums, input_stride);
    if (cell->inner.rows) {
        vectors.data = rows->inner;
        vectors.sums = rows->inner_sums;
        ulna_cell_multiply(&cell->inner, &vectors);
        for_each_entry(finish_step, cell, rows, time, input_sums, input_stride);
    }
}
