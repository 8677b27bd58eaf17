// Finds the elements that a gather or a scatter picks. The indexes, of type INDEXES, come in lists
// of COORDINATES. If they are CLAMPED, `sizes` holds the largest that each may be.

// False, with a fault reported, if an index is out of range. The loop has no early end, so that it
// unrolls: Rusticl 22 crashes on a kernel that indexes its arguments by a variable.
INLINE bool find_pick(const ulna_gpu_picks *p, tensor indexes, global uchar *fault, uint pick,
                      uint *out_index) {
    const int2 offsets = offsets_of(&p->indexer, pick);
    *out_index = offsets.x;
    bool is_inside = true;
    ULNA_UNROLL
    for (int k = 0; k < COORDINATES; k++) {
        const long size = p->sizes[k];
        const long given = WIDEN(LOAD(INDEXES, indexes, offsets.y * COORDINATES + k));
        if (!CLAMPED && (given < -size || given >= size)) {
            report_fault(fault, p->layer, given, size);
            is_inside = false;
        }
        const uint index = CLAMPED ? clamp(given, 0L, size) : given + (given < 0 ? size : 0);
        *out_index += index * p->strides[k];
    }
    return is_inside;
}
