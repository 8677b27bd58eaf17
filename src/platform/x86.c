// The features of an x86-64 processor, from CPUID.
#include "platform/x86.h"

enum {
    OSXSAVE_BIT = 27,
    YMM_STATE = 0x06,
    ZMM_STATE = 0xE6,
};

static const struct {
    ulna_features feature;
    ulna_x86_register where;
    int bit;
    uint32_t saved_state;
} FEATURES[] = {
    {ULNA_FEATURE_FMA, ULNA_X86_LEAF_1_ECX, 12, YMM_STATE},
    {ULNA_FEATURE_F16C, ULNA_X86_LEAF_1_ECX, 29, YMM_STATE},
    {ULNA_FEATURE_AVX2, ULNA_X86_LEAF_7_EBX, 5, YMM_STATE},
    {ULNA_FEATURE_AVX_VNNI, ULNA_X86_LEAF_7_1_EAX, 4, YMM_STATE},
    {ULNA_FEATURE_AVX512F, ULNA_X86_LEAF_7_EBX, 16, ZMM_STATE},
    {ULNA_FEATURE_AVX512DQ, ULNA_X86_LEAF_7_EBX, 17, ZMM_STATE},
    {ULNA_FEATURE_AVX512BW, ULNA_X86_LEAF_7_EBX, 30, ZMM_STATE},
    {ULNA_FEATURE_AVX512VL, ULNA_X86_LEAF_7_EBX, 31, ZMM_STATE},
    {ULNA_FEATURE_AVX512_VBMI, ULNA_X86_LEAF_7_ECX, 1, ZMM_STATE},
    {ULNA_FEATURE_AVX512_VNNI, ULNA_X86_LEAF_7_ECX, 11, ZMM_STATE},
    {ULNA_FEATURE_AVX512_BF16, ULNA_X86_LEAF_7_1_EAX, 5, ZMM_STATE},
};

ulna_features ulna_x86_decode_features(const uint32_t registers[ULNA_X86_REGISTER_COUNT]) {
    ulna_features features = 0;
    for (size_t i = 0; i < sizeof FEATURES / sizeof *FEATURES; i++) {
        const uint32_t state = FEATURES[i].saved_state;
        if (registers[FEATURES[i].where] >> FEATURES[i].bit & 1 &&
            (registers[ULNA_X86_XCR0] & state) == state) {
            features |= FEATURES[i].feature;
        }
    }
    return features;
}

#ifdef __x86_64__
#include <cpuid.h>
#include <stdatomic.h>

static ulna_features read_features(void) {
    uint32_t registers[ULNA_X86_REGISTER_COUNT] = {0};
    uint32_t unused[3];
    uint32_t last_subleaf = 0;
    __cpuid(1, unused[0], unused[1], registers[ULNA_X86_LEAF_1_ECX], unused[2]);
    if (!(registers[ULNA_X86_LEAF_1_ECX] >> OSXSAVE_BIT & 1)) {
        return 0;
    }
    // XSAVE has leaf 13, so there is a leaf 7.
    __cpuid_count(7, 0, last_subleaf, registers[ULNA_X86_LEAF_7_EBX],
                  registers[ULNA_X86_LEAF_7_ECX], unused[0]);
    if (last_subleaf >= 1) {
        __cpuid_count(7, 1, registers[ULNA_X86_LEAF_7_1_EAX], unused[0], unused[1], unused[2]);
    }
    __asm__ volatile("xgetbv" : "=a"(registers[ULNA_X86_XCR0]), "=d"(unused[0]) : "c"(0));
    return ulna_x86_decode_features(registers);
}

// The result is kept, since CPUID traps in a virtual machine.
ulna_features ulna_processor_features(void) {
    static _Atomic ulna_features features;
    if (!features) {
        features = read_features();
    }
    return features;
}
#endif
