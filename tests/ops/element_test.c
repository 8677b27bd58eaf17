// Reading and writing elements at the edges of their types.
#include "support/test.h"

#include "ops/element.h"
#include "ops/registry.h"

TEST(half_bytes_keep_their_sign_and_their_neighbours) {
    uint8_t bytes[] = {0xFF, 0xFF};
    ulna_tensor tensor = {.type = {ULNA_INT4, NULL}, .shape = ULNA_SHAPE(3), .data = bytes};
    ulna_set_integer(&tensor, 1, -8);
    ulna_set_real(&tensor, 2, 100);
    assert_memory_equal(bytes, ((uint8_t[]){0x8F, 0x07}), 2);
    assert_int_equal(ulna_get_integer(&tensor, 0), -1);
    assert_int_equal(ulna_get_integer(&tensor, 1), -8);
}

TEST(a_float16_is_rounded_only_once) {
    uint16_t half;
    ulna_tensor tensor = {.type = {ULNA_FLOAT16, NULL}, .data = &half};
    ulna_set_real(&tensor, 0, 1 + 0x1p-11 + 0x1p-40);
    assert_int_equal(half, 0x3C01);
    ulna_set_real(&tensor, 0, 1 + 0x1p-11);
    assert_int_equal(half, 0x3C00);
}

TEST(reals_saturate_at_the_ends_of_64_bit_integers) {
    uint64_t bits;
    ulna_tensor tensor = {.type = {ULNA_INT64, NULL}, .data = &bits};
    ulna_set_real(&tensor, 0, 0x1p63);
    assert_int_equal(bits, INT64_MAX);
    tensor.type.dtype = ULNA_UINT64;
    ulna_set_real(&tensor, 0, 0x1p63);
    assert_int_equal(bits, UINT64_C(1) << 63);
    ulna_set_real(&tensor, 0, 1e30);
    assert_int_equal(bits, UINT64_MAX);
    assert_int_equal(ulna_get_index(&tensor, 0), INT64_MAX);
    ulna_set_real(&tensor, 0, -1);
    assert_int_equal(bits, 0);
}

TEST(each_block_has_its_own_scale) {
    const ulna_quantization blocks = {4, 1, 2, (float[]){1, 10, 100, 1000},
                                      (int32_t[]){0, 0, 0, 1}};
    const ulna_tensor tensor = {.type = {ULNA_INT8, &blocks},
                                .shape = ULNA_SHAPE(2, 3),
                                .data = (int8_t[]){1, 2, 3, 4, 5, 6}};
    const int expected[] = {1, 2, 30, 400, 500, 5000};
    for (int i = 0; i < 6; i++) {
        assert_int_equal(ulna_get_real(&tensor, i), expected[i]);
    }
}

TEST(every_operator_is_found_by_its_name) {
    for (const ulna_op *const *op = ulna_ops; *op; op++) {
        assert_ptr_equal(ulna_op_find((*op)->name), *op);
    }
    assert_null(ulna_op_find("no such operator"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_bytes_keep_their_sign_and_their_neighbours),
        cmocka_unit_test(a_float16_is_rounded_only_once),
        cmocka_unit_test(reals_saturate_at_the_ends_of_64_bit_integers),
        cmocka_unit_test(each_block_has_its_own_scale),
        cmocka_unit_test(every_operator_is_found_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
