// Chooses the instruction set at run time.
#include <string.h>

#include "backends/cpu/kernels/table.h"
#include "base/arithmetic.h"

typedef void table_filler(ulna_kernels *kernels);

typedef struct isa_level {
    const char *name;
    bool (*is_present)(void);
    table_filler *fill; // NULL if the build leaves the level out.
    const char *base;   // The level whose table this one adds to; NULL if it fills a whole table.
} isa_level;

// More kernels for a level, and the levels based on it, on those processors that can run them.
typedef struct isa_extra {
    const char *level;
    bool (*is_present)(void);
    table_filler *fill;
} isa_extra;

table_filler ulna_fill_all_portable;

static bool always(void) {
    return true;
}

#ifdef __x86_64__
#include <cpuid.h>

table_filler ulna_fill_all_avx2;
table_filler ulna_fill_gemm_bytes_avxvnni;
table_filler ulna_fill_all_avx512bw;
table_filler ulna_fill_gemm_bytes_avx512;
table_filler ulna_fill_gemm_narrow_avx512bf16;

// NOLINTBEGIN(misc-redundant-expression): it takes every __builtin_cpu_supports for the same.
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx_vnni(void) {
    unsigned eax = 0;
    unsigned unused;
    return has_avx2() && __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && eax & 1U << 4;
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void) {
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

static bool has_avx512_bf16(void) {
    return __builtin_cpu_supports("avx512bf16");
}
// NOLINTEND(misc-redundant-expression)
#endif

#ifdef __aarch64__
#include <sys/auxv.h>

table_filler ulna_fill_all_neon;
table_filler ulna_fill_gemm_bytes_dotprod;
table_filler ulna_fill_depthwise_bytes_dotprod;
table_filler ulna_fill_gemm_narrow_fp16;
table_filler ulna_fill_gemm_bytes_i8mm;

static bool has_dotprod(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static bool has_fp16(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDHP;
}

static bool has_i8mm(void) {
    return has_dotprod() && getauxval(AT_HWCAP2) & HWCAP2_I8MM;
}
#endif

#ifdef ULNA_MAX_ISA_LEVEL
#define IF_BUILT(level, fill) ((level) <= ULNA_MAX_ISA_LEVEL ? (fill) : NULL)
#else
#define IF_BUILT(level, fill) (fill)
#endif

// From the least to the best. A cap of "avx512" takes in VNNI; "avx512bw" leaves it out.
static const isa_level LEVELS[] = {
#ifdef __aarch64__
    {"neon", always, ulna_fill_all_neon, NULL},
    {"dotprod", has_dotprod, IF_BUILT(1, ulna_fill_gemm_bytes_dotprod), "neon"},
    {"i8mm", has_i8mm, IF_BUILT(2, ulna_fill_gemm_bytes_i8mm), "dotprod"},
#else
    {"portable", always, ulna_fill_all_portable, NULL},
#endif
#ifdef __x86_64__
    {"avx2", has_avx2, IF_BUILT(1, ulna_fill_all_avx2), NULL},
    {"avxvnni", has_avx_vnni, IF_BUILT(2, ulna_fill_gemm_bytes_avxvnni), "avx2"},
    {"avx512bw", has_avx512, IF_BUILT(3, ulna_fill_all_avx512bw), NULL},
    {"avx512", has_avx512_vnni, IF_BUILT(4, ulna_fill_gemm_bytes_avx512), "avx512bw"},
#endif
};

static const isa_extra EXTRAS[] = {
#ifdef __aarch64__
    {"dotprod", always, IF_BUILT(1, ulna_fill_depthwise_bytes_dotprod)},
    {"dotprod", has_fp16, IF_BUILT(1, ulna_fill_gemm_narrow_fp16)},
#endif
#ifdef __x86_64__
    {"avx512", has_avx512_bf16, IF_BUILT(4, ulna_fill_gemm_narrow_avx512bf16)},
#endif
    {0},
};

static const isa_level *find_level(const char *name) {
    for (size_t i = 0; i < ULNA_COUNT_OF(LEVELS); i++) {
        if (strcmp(LEVELS[i].name, name) == 0) {
            return &LEVELS[i];
        }
    }
    // On any processor, this cap means the least level.
    return strcmp(name, "portable") == 0 ? LEVELS : NULL;
}

static void fill(const isa_level *level, ulna_kernels *kernels) {
    const isa_level *base = level->base ? find_level(level->base) : NULL;
    if (base) {
        fill(base, kernels);
    }
    level->fill(kernels);
    for (const isa_extra *extra = EXTRAS; extra->level; extra++) {
        if (strcmp(extra->level, level->name) == 0 && extra->is_present()) {
            extra->fill(kernels);
        }
    }
}

ulna_status ulna_kernels_select(const char *cap, ulna_kernels *out_kernels, ulna_error *error) {
    const isa_level *level = cap ? find_level(cap) : &LEVELS[ULNA_COUNT_OF(LEVELS) - 1];
    if (!level) {
        ulna_error_set(error, ULNA_INVALID_ARGUMENT, "instruction set '%s' is not one of:", cap);
        for (size_t i = 0; i < ULNA_COUNT_OF(LEVELS); i++) {
            ulna_error_append(error, " %s", LEVELS[i].name);
        }
        return ULNA_INVALID_ARGUMENT;
    }
    while (!level->fill || !level->is_present()) {
        level--;
    }
    *out_kernels = (ulna_kernels){.isa = level->name};
    fill(level, out_kernels);
    return ULNA_OK;
}
