// A recurrent cell of ops/recurrent.h. A group takes one batch entry through all its steps.
//
// Buffers: 0 is y; 1 x; 2 to 4 the input, hidden and projection matrices; 6 the table of vectors;
// 7 and 8 the states h and c, which start as the first and end as the last; 9 floats to work in;
// and 10 the lengths. The host defines the matrices' and states' types, CELL, and the activations
// ACTIVATION_0 to ACTIVATION_2.
#include "arithmetic.cl"

enum {
    GATE_INPUT,
    GATE_OUTPUT,
    GATE_FORGET,
    GATE_PROPOSAL
};

typedef struct stepper {
    const ulna_gpu_recurrent *p;
    tensor input_weights;
    tensor hidden_weights;
    tensor projection;
    global const float *table;
    global const STORED(INPUT) * x; // The present step's.
    global STORED(HIDDEN) * hidden;
    global STORED(STATE) * cell;
    global float *gates;
    global STORED(INNER) * inner; // What the last product of a step reads.
} stepper;

#define FOR_EACH(i, count) for (uint i = get_local_id(0); i < (count); i += GROUP)
#if GROUP > 1
#define WAIT() barrier(CLK_GLOBAL_MEM_FENCE)
#else
#define WAIT()
#endif
#define PART(name, index) s->table[s->p->parts[ULNA_GPU_##name] + (index)]

// As ulna_gate_tanh.
INLINE float gate_tanh(float x) {
    const float t = bound(x, -6.3F, 6.3F);
    const float s = t * t;
    const float above = (((s + 990.0F) * s + 135135.0F) * s + 4729725.0F) * s + 34459425.0F;
    const float below = (((45.0F * s + 13860.0F) * s + 945945.0F) * s + 16216200.0F) * s;
    return exact_divide(t * above, below + 34459425.0F);
}

#if QUANTIZED
#define ACTIVATE(which, x) (which == 0 ? 0.5F * gate_tanh(0.5F * (x)) + 0.5F : gate_tanh(x))
#define GET(type, stored, by) ((float)((stored) - (by).zero_point) * (by).scale)
#define PUT(type, value, by)                                                                       \
    round_steps(exact_divide(value, (by).scale), (by).low, (by).high, (by).zero_point)
#define DEFINE_PRODUCT(name, matrix_type, vector_type)                                             \
    INLINE float name(tensor matrix, uint row, global const float *scaling,                        \
                      global const STORED(vector_type) * vector, uint depth,                       \
                      ulna_gpu_scaling by) {                                                       \
        uint total = 0;                                                                            \
        for (uint i = 0; i < depth; i++) {                                                         \
            total += LOAD(matrix_type, matrix, row * depth + i) * (vector[i] - by.zero_point);     \
        }                                                                                          \
        return (float)(int)total * (by.scale * scaling[0]);                                        \
    }
#else
#define ACTIVATE(which, x) ACTIVATION_##which(x, s->p->alphas[which], s->p->betas[which])
#define GET(type, stored, by) DECODE(type, stored)
#define PUT(type, value, by) ENCODE(type, value)
#define DEFINE_PRODUCT(name, matrix_type, vector_type)                                             \
    INLINE float name(tensor matrix, uint row, global const float *scaling,                        \
                      global const STORED(vector_type) * vector, uint depth,                       \
                      ulna_gpu_scaling by) {                                                       \
        float total = 0;                                                                           \
        for (uint i = 0; i < depth; i++) {                                                         \
            total = fma(LOAD(matrix_type, matrix, row * depth + i) - scaling[1],                   \
                        DECODE(vector_type, vector[i]), total);                                    \
        }                                                                                          \
        return total * scaling[0];                                                                 \
    }
#endif

DEFINE_PRODUCT(times_input, INPUT_WEIGHTS, INPUT)
DEFINE_PRODUCT(times_hidden, HIDDEN_WEIGHTS, HIDDEN)
DEFINE_PRODUCT(times_reset, HIDDEN_WEIGHTS, INNER)
DEFINE_PRODUCT(times_unprojected, PROJECTION, INNER)

#define CLIP(x, name) bound(x, -s->p->name##_clip, s->p->name##_clip)
#define OPEN_GATE(which, total) ACTIVATE(which, CLIP(total, gate))
#define OLD_HIDDEN(u) GET(HIDDEN, s->hidden[u], s->p->hidden)
#define PRESENT_CELL(u) GET(STATE, s->cell[u], s->p->cell)

INLINE float input_half(const stepper *s, uint row) {
    const float total = times_input(s->input_weights, row, &PART(INPUT_SCALES, 2 * row), s->x,
                                    s->p->depth, s->p->input);
    return NORMALIZED ? total : total + PART(INPUT_BIAS, row);
}

#define HIDDEN_HALF(times, vector, row)                                                            \
    (times(s->hidden_weights, row, &PART(HIDDEN_SCALES, 2 * (row)), vector, s->p->width,           \
           s->p->hidden) +                                                                         \
     PART(HIDDEN_BIAS, row))

INLINE void sum_gates(const stepper *s, uint count) {
    FOR_EACH(row, count * s->p->units) {
        s->gates[row] = input_half(s, row) + HIDDEN_HALF(times_hidden, s->hidden, row);
    }
    WAIT();
}

INLINE void step_rnn(const stepper *s) {
    sum_gates(s, 1);
    FOR_EACH(u, s->p->units) {
        s->hidden[u] = PUT(HIDDEN, OPEN_GATE(0, s->gates[u]), s->p->hidden);
    }
}

INLINE void step_gru(const stepper *s) {
    const uint units = s->p->units;
    global float *reset = s->gates + units;
    sum_gates(s, 2);
    FOR_EACH(u, units) {
        reset[u] = OPEN_GATE(0, reset[u]);
        s->inner[u] = reset[u] * OLD_HIDDEN(u);
    }
    WAIT();
    FOR_EACH(u, units) {
        const uint row = 2 * units + u;
        const float second = LINEAR_BEFORE_RESET
                                 ? reset[u] * HIDDEN_HALF(times_hidden, s->hidden, row)
                                 : HIDDEN_HALF(times_reset, s->inner, row);
        s->gates[row] = OPEN_GATE(1, input_half(s, row) + second);
    }
    WAIT();
    FOR_EACH(u, units) {
        const float update = OPEN_GATE(0, s->gates[u]);
        const float value = (1 - update) * s->gates[2 * units + u] + update * OLD_HIDDEN(u);
        s->hidden[u] = PUT(HIDDEN, value, s->p->hidden);
    }
}

// Each work-item finds the statistics for itself, since their sums must go in order.
INLINE void normalize_gate(const stepper *s, uint first) {
    const uint units = s->p->units;
    global float *values = s->gates + first;
    WAIT();
    float total = 0;
    for (uint u = 0; u < units; u++) {
        total += values[u];
    }
    const float mean = exact_divide(total, units);
    float squares = 0;
    for (uint u = 0; u < units; u++) {
        squares += (values[u] - mean) * (values[u] - mean);
    }
    const float factor = exact_divide(1, exact_sqrt(exact_divide(squares, units) + 1e-8F));
    WAIT();
    FOR_EACH(u, units) {
        values[u] = (values[u] - mean) * factor * PART(NORM_SCALES, first + u) +
                    PART(INPUT_BIAS, first + u);
    }
}

// Takes one of an LSTM's gates to where only its activation is left.
INLINE global const float *finish_sums(const stepper *s, uint gate) {
    const uint first = gate * s->p->units;
    FOR_EACH(u, HAS_PEEPHOLES && gate != GATE_PROPOSAL ? s->p->units : 0) {
        s->gates[first + u] += PART(PEEPHOLES, first + u) * PRESENT_CELL(u);
    }
    if (NORMALIZED) {
        normalize_gate(s, first);
    }
    return s->gates + first;
}

INLINE void step_lstm(const stepper *s) {
    sum_gates(s, 4);
    global const float *inputs = finish_sums(s, GATE_INPUT);
    global const float *forgets = finish_sums(s, GATE_FORGET);
    global const float *proposals = finish_sums(s, GATE_PROPOSAL);
    FOR_EACH(u, s->p->units) {
        const float input = OPEN_GATE(0, inputs[u]);
        const float forget = OPEN_GATE(0, forgets[u]);
        const float value = (FORGET_FROM_INPUT ? 1 - input : forget) * PRESENT_CELL(u) +
                            (INPUT_FROM_FORGET ? 1 - forget : input) * OPEN_GATE(1, proposals[u]);
        s->cell[u] = PUT(STATE, CLIP(value, cell), s->p->cell);
    }
    global const float *outputs = finish_sums(s, GATE_OUTPUT);
    FOR_EACH(u, s->p->units) {
        const float value = OPEN_GATE(0, outputs[u]) * ACTIVATE(2, PRESENT_CELL(u));
        if (PROJECTED) {
            s->inner[u] = PUT(INNER, value, s->p->unprojected);
        } else {
            s->hidden[u] = PUT(HIDDEN, value, s->p->hidden);
        }
    }
    WAIT();
    FOR_EACH(i, PROJECTED ? s->p->width : 0) {
        const float value = times_unprojected(s->projection, i, &PART(PROJECTION_SCALES, 2 * i),
                                              s->inner, s->p->units, s->p->unprojected) +
                            PART(PROJECTION_BIAS, i);
        s->hidden[i] = PUT(HIDDEN, CLIP(value, projection), s->p->hidden);
    }
}

KERNEL(ulna_gpu_recurrent) {
    const uint entry = get_group_id(0);
    long length = HAS_LENGTHS ? LOAD(LENGTHS, BUFFER(10), entry) : p.steps;
    if (length < 0 || length > p.steps) {
        report_fault(BUFFER(5), p.layer, length, p.steps);
        length = 0;
    }
    global float *work = (global float *)BUFFER(9) + entry * p.work_size;
    stepper s = {&p, BUFFER(2), BUFFER(3), BUFFER(4), (global const float *)BUFFER(6)};
    s.hidden = &AT(HIDDEN, 1, BUFFER(7), entry * p.width);
    s.cell = &AT(STATE, 1, BUFFER(8), entry * p.units);
    s.inner = (global STORED(INNER) *)work;
    s.gates = work + p.units;
    for (uint turn = 0; turn < length; turn++) {
        const uint row =
            (REVERSE ? length - 1 - turn : turn) * p.step_stride + entry * p.batch_stride;
        s.x = &AT(INPUT, 1, BUFFER(1), row * p.depth);
        PASTE(step_, CELL)(&s);
        FOR_EACH(i, p.width) {
            AT(HIDDEN, 1, BUFFER(0), row * p.width + i) = s.hidden[i];
        }
        WAIT();
    }
    for (uint time = length; time < p.steps; time++) {
        FOR_EACH(i, p.width) {
            const uint row = time * p.step_stride + entry * p.batch_stride;
            AT(HIDDEN, 1, BUFFER(0), row * p.width + i) = p.hidden.zero_point;
        }
    }
}
