// The activations of a quantized LSTM, with the same bits as those of ops/recurrent.h.
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/map.h"
#include "ops/recurrent.h"

ULNA_INLINE vf32 gate_tanh(vf32 x) {
    const vf32 t = vf32_clamp(x, vf32_splat(-ULNA_GATE_LIMIT), vf32_splat(ULNA_GATE_LIMIT));
    const vf32 square = t * t;
    return ULNA_GATE_FRACTION(t, square);
}

ULNA_INLINE void open_gates(const ulna_map *map, bool is_sigmoid, int64_t column, int64_t count) {
    const vf32 x = vf32_load_some(map->operands[0].data + column * 4, count);
    vf32_store_some(map->target + column * 4,
                    is_sigmoid ? 0.5F * gate_tanh(0.5F * x) + 0.5F : gate_tanh(x), count);
}

static void map_sigmoid(const ulna_map *map, const ulna_map_settings *settings) {
    (void)settings;
    EACH_VECTOR(map->columns, open_gates, map, true);
}

static void map_tanh(const ulna_map *map, const ulna_map_settings *settings) {
    (void)settings;
    EACH_VECTOR(map->columns, open_gates, map, false);
}

ULNA_FILL(gates) {
    static const ulna_gate_kernels gates = {map_sigmoid, map_tanh};
    kernels->gates = &gates;
}
