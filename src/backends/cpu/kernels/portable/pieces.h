// Moves part of a vector, for instruction sets that have no masks.
#ifndef ULNA_KERNELS_PIECES_H
#define ULNA_KERNELS_PIECES_H

// Copies fewer than 32 bytes as two pieces that overlap, which is quicker than a call of memcpy.
ULNA_INLINE void copy_few_bytes(void *target, const void *source, int bytes) {
    ULNA_UNROLL
    for (int piece = LANES * 2; piece > 0; piece /= 2) {
        if (bytes >= piece) {
            memcpy(target, source, piece);
            memcpy((char *)target + bytes - piece, (const char *)source + bytes - piece, piece);
            return;
        }
    }
}

// Both move fewer bytes than a vector has. The rest load as zero.
static __attribute__((noinline, unused)) vi32 vi32_load_first(const void *source, int bytes) {
    vi32 vector = {0};
    copy_few_bytes(&vector, source, bytes);
    return vector;
}

static __attribute__((noinline, unused)) void vi32_store_first(void *target, vi32 vector,
                                                               int bytes) {
    copy_few_bytes(target, &vector, bytes);
}

#endif
