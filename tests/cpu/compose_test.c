// Two strided copies made into one.
#include "support/test.h"

#include "backends/cpu/movement/compose.h"

enum {
    ELEMENTS = 3 * 2 * 6
};

// Where the copy's `index`th element comes from, and where it goes.
static void trace(const ulna_copy *copy, int64_t index, int64_t *out_source, int64_t *out_target) {
    *out_source = copy->source_offset;
    *out_target = copy->target_offset;
    for (int axis = copy->rank - 1; axis >= 0; index /= copy->sizes[axis--]) {
        *out_source += index % copy->sizes[axis] * copy->source_strides[axis];
        *out_target += index % copy->sizes[axis] * copy->target_strides[axis];
    }
}

// Takes `count` of the 12 channels of three pixels, after a shuffle of two groups.
static bool slice_shuffle(int64_t first, int64_t count, int64_t step) {
    ulna_tensor x = {.shape = ULNA_SHAPE(ELEMENTS)};
    ulna_tensor shuffled = x;
    ulna_tensor y = {0};
    const ulna_copy shuffle = {&x, &shuffled, 0, 0, 3, {3, 6, 2}, {12, 1, 6}, {12, 2, 1}};
    const ulna_copy slice = {&shuffled, &y, first, 0, 2, {3, count}, {12, step}, {count, 1}};
    ulna_copy both;
    if (!ulna_copy_compose(&shuffle, &slice, &both)) {
        return false;
    }
    uint64_t written = 0;
    for (int64_t i = 0; i < 3 * count; i++) {
        int64_t source;
        int64_t target;
        trace(&both, i, &source, &target);
        const int64_t channel = first + target % count * step;
        assert_int_equal(source, target / count * 12 + channel % 2 * 6 + channel / 2);
        written |= UINT64_C(1) << target;
    }
    assert_int_equal(written, (UINT64_C(1) << 3 * count) - 1);
    return true;
}

TEST(either_half_of_a_shuffle_is_one_copy) {
    assert_true(slice_shuffle(0, 6, 1));
    assert_true(slice_shuffle(6, 6, 1));
}

TEST(any_slice_is_refused_or_reads_the_shuffled_channels) {
    for (int64_t first = 0; first < 12; first++) {
        for (int64_t step = -3; step <= 4; step++) {
            for (int64_t count = 1, last = first; count <= 12 && last >= 0 && last < 12;
                 count++, last += step) {
                slice_shuffle(first, count, step);
            }
        }
    }
    assert_false(slice_shuffle(1, 4, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(either_half_of_a_shuffle_is_one_copy),
        cmocka_unit_test(any_slice_is_refused_or_reads_the_shuffled_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
