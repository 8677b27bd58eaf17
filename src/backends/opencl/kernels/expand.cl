// Lays out compressed weights as the product kernels read them, for a matmul of many rows.
#include "epilogue.cl"

#include "codes.cl"

KERNEL(ulna_gpu_expansion) {
    uint word = get_global_id(0);
    if (word >= p.count) {
        return;
    }
    const uint column = peel(&word, p.packets) * 8;
    const codes from = read_codes(&p.matrix, BUFFER(2), word * RUN, column);
    const epilogue ending = EPILOGUE;
    ULNA_UNROLL
    for (int k = 0; k < RUN; k++) {
        PACKET(f32, 8) weights;
        weights.whole = unscaled(&from, k) * from.scales;
        ULNA_UNROLL
        for (int lane = 0; lane < 8; lane += WIDTH) {
            finish(&ending, (word * RUN + k) * p.matrix.padded_columns + column + lane,
                   weights.lanes + lane);
        }
    }
}
