// A recurrent cell of ops/recurrent.h. A group takes one batch entry through all its steps. Or the
// entry's units are shared among several groups, and then each pass is one step.
//
// Buffers: 0 is y, which also hands h from step to step; 1 the sums W x of every step; 2 the first
// h; 3 and 4 the hidden and projection matrices; 6 the table of vectors; 7 the last h; 8 c, which
// starts as the first and ends as the last; 9 room to work in; and 10 the lengths. The host defines
// the matrices' and states' types, CELL, and the activations ACTIVATION_0 to ACTIVATION_2.
#include "arithmetic.cl"

enum {
    GATE_INPUT,
    GATE_OUTPUT,
    GATE_FORGET,
    GATE_PROPOSAL
};
enum {
    GATE_UPDATE,
    GATE_RESET
};

#if QUANTIZED
#define SUM i32
#else
#define SUM f32
#endif
typedef VALUE(SUM) sum;

typedef struct stepper {
    const ulna_gpu_recurrent *p;
    tensor hidden_weights;
    tensor projection;
    global const float *table;
    uint first_unit; // The group's.
    uint unit_count;
    global const sum *input_sums; // The present step's.
    global const STORED(HIDDEN) * old_hidden;
    global STORED(HIDDEN) * hidden;
    global STORED(STATE) * cell;
    global float *gates;
    global STORED(INNER) * inner; // What the last product of a step reads.
    global sum *partials;         // ROW_LANES for each row of a product.
} stepper;

#define FOR_EACH_UNIT(u) FOR_EACH_FROM(u, s->first_unit, s->unit_count)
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
    round_quantized(exact_divide(value, (by).scale), (by).low, (by).high, (by).zero_point)
#define ADD_TERM(weight, scaling, value, by, total)                                                \
    MULTIPLY_ADD(SUM, weight, (value) - (by).zero_point, total)
#define SCALED(total, scaling, by) ((float)(total) * ((by).scale * (scaling)[0]))
#else
#define ACTIVATE(which, x) ACTIVATION_##which(x, s->p->alphas[which], s->p->betas[which])
#define GET(type, stored, by) DECODE(type, stored)
#define PUT(type, value, by) ENCODE(type, value)
#define ADD_TERM(weight, scaling, value, by, total)                                                \
    MULTIPLY_ADD(SUM, (weight) - (scaling)[1], value, total)
#define SCALED(total, scaling, by) ((total) * (scaling)[0])
#endif

// Multiplies a vector by `count` rows of a matrix from `first` on, and by as many in each further
// gate. It leaves partial sums, which row_total adds up.
#define DEFINE_PRODUCT(name, matrix_type, vector_type)                                             \
    INLINE void name(const stepper *s, tensor matrix, global const float *scalings, uint first,    \
                     uint count, uint gates, global const STORED(vector_type) * vector,            \
                     uint depth, ulna_gpu_scaling by) {                                            \
        const uint items = gates * count * ROW_LANES;                                              \
        FOR_EACH(item, items) {                                                                    \
            const uint turn = item / ROW_LANES;                                                    \
            const uint row = first + turn / count * s->p->units + turn % count;                    \
            sum total = 0;                                                                         \
            UNROLL_BY(8)                                                                           \
            for (uint k = item % ROW_LANES * WIDTH; k < depth; k += ROW_LANES * WIDTH) {           \
                PACKET(matrix_type, WIDTH) weights;                                                \
                PACKET(vector_type, WIDTH) values;                                                 \
                weights.whole = AT(matrix_type, WIDTH, matrix, row * depth + k);                   \
                values.whole = AT(vector_type, WIDTH, vector, k);                                  \
                ULNA_UNROLL                                                                        \
                for (int lane = 0; lane < WIDTH; lane++) {                                         \
                    total = ADD_TERM(DECODE(matrix_type, weights.lanes[lane]), scalings + 2 * row, \
                                     DECODE(vector_type, values.lanes[lane]), by, total);          \
                }                                                                                  \
            }                                                                                      \
            s->partials[row * ROW_LANES + item % ROW_LANES] = total;                               \
        }                                                                                          \
        WAIT();                                                                                    \
    }

DEFINE_PRODUCT(times_hidden, HIDDEN_WEIGHTS, HIDDEN)
DEFINE_PRODUCT(times_reset, HIDDEN_WEIGHTS, INNER)
DEFINE_PRODUCT(times_unprojected, PROJECTION, INNER)

INLINE sum row_total(const stepper *s, uint row) {
    sum total = 0;
    ULNA_UNROLL
    for (int lane = 0; lane < ROW_LANES; lane++) {
        total = MULTIPLY_ADD(SUM, 1, s->partials[row * ROW_LANES + lane], total);
    }
    return total;
}

#define CLIP(x, name) bound(x, -s->p->name##_clip, s->p->name##_clip)
#define OPEN_GATE(which, total) ACTIVATE(which, CLIP(total, gate))
#define OLD_HIDDEN(u) GET(HIDDEN, s->old_hidden[u], s->p->hidden)
#define PRESENT_CELL(u) GET(STATE, s->cell[u], s->p->cell)

// Float weights had their scales when they were packed.
INLINE float input_half(const stepper *s, uint row) {
    const float total = QUANTIZED
                            ? SCALED(s->input_sums[row], &PART(INPUT_SCALES, 2 * row), s->p->input)
                            : s->input_sums[row];
    return NORMALIZED ? total : total + PART(INPUT_BIAS, row);
}

INLINE float hidden_half(const stepper *s, uint row) {
    return SCALED(row_total(s, row), &PART(HIDDEN_SCALES, 2 * row), s->p->hidden) +
           PART(HIDDEN_BIAS, row);
}

INLINE float gate_sum(const stepper *s, uint gate, uint unit) {
    return input_half(s, gate * s->p->units + unit) + hidden_half(s, gate * s->p->units + unit);
}

INLINE void multiply_hidden(const stepper *s, uint gates) {
    times_hidden(s, s->hidden_weights, &PART(HIDDEN_SCALES, 0), s->first_unit, s->unit_count, gates,
                 s->old_hidden, s->p->width, s->p->hidden);
}

INLINE void step_rnn(const stepper *s) {
    multiply_hidden(s, 1);
    FOR_EACH_UNIT(u) {
        s->hidden[u] = PUT(HIDDEN, OPEN_GATE(0, gate_sum(s, 0, u)), s->p->hidden);
    }
}

INLINE void step_gru(const stepper *s) {
    const uint units = s->p->units;
    multiply_hidden(s, LINEAR_BEFORE_RESET ? 3 : 2);
#if !LINEAR_BEFORE_RESET
    FOR_EACH_UNIT(u) {
        s->inner[u] = OPEN_GATE(0, gate_sum(s, GATE_RESET, u)) * OLD_HIDDEN(u);
    }
    WAIT();
    times_reset(s, s->hidden_weights, &PART(HIDDEN_SCALES, 0), 2 * units, units, 1, s->inner, units,
                s->p->hidden);
#endif
    FOR_EACH_UNIT(u) {
        const float update = OPEN_GATE(0, gate_sum(s, GATE_UPDATE, u));
        const float reset = LINEAR_BEFORE_RESET ? OPEN_GATE(0, gate_sum(s, GATE_RESET, u)) : 1;
        const float proposal =
            OPEN_GATE(1, input_half(s, 2 * units + u) + reset * hidden_half(s, 2 * units + u));
        s->hidden[u] = PUT(HIDDEN, (1 - update) * proposal + update * OLD_HIDDEN(u), s->p->hidden);
    }
}

// One of an LSTM's sums, with its peephole.
INLINE float lstm_sum(const stepper *s, uint gate, uint unit) {
    const float total = gate_sum(s, gate, unit);
    return HAS_PEEPHOLES && gate != GATE_PROPOSAL
               ? total + PART(PEEPHOLES, gate * s->p->units + unit) * PRESENT_CELL(unit)
               : total;
}

#if NORMALIZED
// Each work-item finds the statistics for itself, since their sums must go in order.
INLINE void prepare_gate(const stepper *s, uint gate) {
    const uint units = s->p->units;
    global float *values = s->gates + gate * units;
    FOR_EACH_UNIT(u) {
        values[u] = lstm_sum(s, gate, u);
    }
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
    FOR_EACH_UNIT(u) {
        values[u] = (values[u] - mean) * factor * PART(NORM_SCALES, gate * units + u) +
                    PART(INPUT_BIAS, gate * units + u);
    }
}
#define LSTM_GATE(which, gate, u) OPEN_GATE(which, s->gates[(gate)*s->p->units + (u)])
#else
#define prepare_gate(s, gate)
#define LSTM_GATE(which, gate, u) OPEN_GATE(which, lstm_sum(s, gate, u))
#endif

INLINE void step_lstm(const stepper *s) {
    multiply_hidden(s, 4);
    prepare_gate(s, GATE_INPUT);
    prepare_gate(s, GATE_FORGET);
    prepare_gate(s, GATE_PROPOSAL);
    FOR_EACH_UNIT(u) {
        const float input = LSTM_GATE(0, GATE_INPUT, u);
        const float forget = LSTM_GATE(0, GATE_FORGET, u);
        const float value =
            (FORGET_FROM_INPUT ? 1 - input : forget) * PRESENT_CELL(u) +
            (INPUT_FROM_FORGET ? 1 - forget : input) * LSTM_GATE(1, GATE_PROPOSAL, u);
        s->cell[u] = PUT(STATE, CLIP(value, cell), s->p->cell);
    }
    prepare_gate(s, GATE_OUTPUT);
    FOR_EACH_UNIT(u) {
        const float value = LSTM_GATE(0, GATE_OUTPUT, u) * ACTIVATE(2, PRESENT_CELL(u));
        if (PROJECTED) {
            s->inner[u] = PUT(INNER, value, s->p->unprojected);
        } else {
            s->hidden[u] = PUT(HIDDEN, value, s->p->hidden);
        }
    }
#if PROJECTED
    WAIT();
    times_unprojected(s, s->projection, &PART(PROJECTION_SCALES, 0), 0, s->p->width, 1, s->inner,
                      s->p->units, s->p->unprojected);
    FOR_EACH(i, s->p->width) {
        const float value =
            SCALED(row_total(s, i), &PART(PROJECTION_SCALES, 2 * i), s->p->unprojected) +
            PART(PROJECTION_BIAS, i);
        s->hidden[i] = PUT(HIDDEN, CLIP(value, projection), s->p->hidden);
    }
#endif
}

// The row of x and of y that an entry of `length` steps has in one of its turns.
#define ROW(time) ((time)*p.step_stride + entry * p.batch_stride)
#define ROW_IN(turn) ROW(REVERSE ? length - 1 - (turn) : (turn))
#define HIDDEN_BEFORE(turn)                                                                        \
    ((turn) == 0 ? &AT(HIDDEN, 1, BUFFER(2), entry * p.width)                                      \
                 : &AT(HIDDEN, 1, BUFFER(0), ROW_IN((turn)-1) * p.width))

KERNEL(ulna_gpu_recurrent) {
    uint entry = get_group_id(0);
    stepper s = {&p, BUFFER(3), BUFFER(4), (global const float *)BUFFER(6)};
    s.first_unit = peel(&entry, p.shares) * p.share_units;
    s.unit_count = min(p.share_units, p.units - s.first_unit);
    s.cell = &AT(STATE, 1, BUFFER(8), entry * p.units);
    s.gates = (global float *)BUFFER(9) + entry * (2 + ROW_LANES) * p.most_rows;
    s.inner = (global STORED(INNER) *)(s.gates + p.most_rows);
    s.partials = (global sum *)(s.gates + 2 * p.most_rows);

    const long given_length = HAS_LENGTHS ? WIDEN(LOAD(LENGTHS, BUFFER(10), entry)) : p.steps;
    const uint length = given_length < 0 || given_length > p.steps ? 0 : given_length;
    if (length != given_length) {
        report_fault(BUFFER(5), p.layer, given_length, p.steps);
    }
    const uint end = p.shares.value > 1 ? PASS + 1 : p.steps;
    for (uint turn = PASS; turn < min(end, length); turn++) {
        s.input_sums = (global const sum *)BUFFER(1) + ROW_IN(turn) * p.gate_rows;
        s.old_hidden = HIDDEN_BEFORE(turn);
        s.hidden = &AT(HIDDEN, 1, BUFFER(0), ROW_IN(turn) * p.width);
        PASTE(step_, CELL)(&s);
        WAIT();
    }
    FOR_EACH_FROM(i, s.first_unit, PROJECTED ? p.width : s.unit_count) {
        for (uint time = max(PASS, length); time < end; time++) {
            AT(HIDDEN, 1, BUFFER(0), ROW(time) * p.width + i) = p.hidden.zero_point;
        }
        if (end == p.steps) {
            AT(HIDDEN, 1, BUFFER(7), entry * p.width + i) = HIDDEN_BEFORE(length)[i];
        }
    }
}
