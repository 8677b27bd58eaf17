// The caller's floating-point mode is neither used nor changed, on its own thread or on workers.
#include "runtime/network.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum {
    COUNT = 1 << 18 // Enough to be shared among threads.
};

// The processor's flags that flush denormal results, and denormal operands, to zero.
static void set_flushing(bool flushes) {
#if defined(__x86_64__)
    const unsigned flags = 0x8040;
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~flags) | (flushes ? flags : 0));
#elif defined(__aarch64__)
    const uint64_t flags = 1 << 24;
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"((control & ~flags) | (flushes ? flags : 0)));
#else
    (void)flushes;
    skip();
#endif
}

static bool is_flushing(void) {
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    return half == 0;
}

// With denormals flushed, they compare equal to zero.
static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Builds, compiles and runs `layer` for x and y in the mode that `enter` sets, with x once as an
// input and once as a constant that is folded. Both must give `expected` everywhere.
static void expect_in_mode(void (*enter)(void), bool (*is_in_mode)(void), const char *layer,
                           float x, float y, float expected) {
    static float input[COUNT];
    for (int i = 0; i < COUNT; i++) {
        input[i] = x;
    }
    static const char *const BACKENDS[] = {"cpu", "ref"};
    for (int b = 0; b < 2; b++) {
        stage_option("backends", BACKENDS[b]);
        stage_option("threads", "3");
        enter();
        ulna_network *network = stage_network();
        const ulna_tensor *second = stage_network_filled(network, y, ULNA_DIMS(1));
        const ulna_tensor *firsts[] = {stage_network_input(network, ULNA_DIMS(COUNT)),
                                       stage_network_filled(network, x, ULNA_DIMS(1)),
                                       stage_network_filled(network, x, ULNA_DIMS(100))};
        for (int i = 0; i < 2; i++) {
            ulna_network_output(network, NULL,
                                ULNA_LAYER(network, layer, ULNA_INPUTS(firsts[i], second)));
        }
        assert_ok(stage_network_finish(
            network, ULNA_LAYER(network, layer, ULNA_INPUTS(firsts[2], second)), &error));
        stage_open();
        stage_set_floats(0, ULNA_SHAPE(COUNT), input);
        int wrong = 0;
        // The caller does the tasks of a worker that is late, so `cpu` gets several tries.
        for (int run = 0; run < (b == 0 ? 10 : 1); run++) {
            stage_run();
            for (size_t o = 0; o < 3; o++) {
                const ulna_tensor *output = ulna_session_output(stage.session, o);
                for (size_t i = 0; i < ulna_tensor_count(output); i += 61) {
                    wrong += bits_of(((const float *)output->data)[i]) != bits_of(expected);
                }
            }
        }
        const bool stayed = is_in_mode();
        fesetenv(FE_DFL_ENV);
        assert_true(stayed);
        assert_int_equal(wrong, 0);
    }
}

static void round_up(void) {
    fesetround(FE_UPWARD);
}

static bool rounds_up(void) {
    volatile float one = 1;
    return fegetround() == FE_UPWARD && one + 0x1p-30F > 1;
}

TEST(results_round_to_nearest_for_a_caller_who_rounds_up) {
    expect_in_mode(round_up, rounds_up, "add", 0x1p-30F, 1, 1);
}

static void flush(void) {
    set_flushing(true);
}

TEST(denormals_are_kept_for_a_caller_who_flushes_them) {
    expect_in_mode(flush, is_flushing, "mul", 0x1p-140F, 4, 0x1p-138F);
    expect_in_mode(flush, is_flushing, "mul", FLT_MIN, 0.25F, 0x1p-128F);
}

static void trap(void) {
    if (feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW) == -1) {
        skip();
    }
}

static bool traps(void) {
    return fegetexcept() == (FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
}

TEST(nothing_traps_for_a_caller_who_has_traps_on) {
    expect_in_mode(trap, traps, "div", 1, 0, INFINITY);
    expect_in_mode(trap, traps, "mul", FLT_MAX, 2, INFINITY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(results_round_to_nearest_for_a_caller_who_rounds_up),
        STAGE_TEST(denormals_are_kept_for_a_caller_who_flushes_them),
        STAGE_TEST(nothing_traps_for_a_caller_who_has_traps_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
