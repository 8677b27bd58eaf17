// Lets the fuzzer's bytes make the choices of the harness's recipes, and compares `cpu` with `ref`.
#include "fuzz/fuzzer.h"

#include <stdlib.h>

#include "harness/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const harness_target TARGETS[] = {
        {"cpu,ref", NULL, 1, false},
        {"cpu,ref", NULL, 1, false},
        {"cpu,ref", "portable", 1, false},
        {"cpu,ref", NULL, 2, false},
    };
    if (size < 3) {
        return 0;
    }
    const trial_recipe *recipe = harness_recipe(bytes[0]);
    const harness_plan plan = {.targets = &TARGETS[bytes[1] % ULNA_COUNT_OF(TARGETS)],
                               .target_count = 1,
                               .seed = bytes[2],
                               .recipe = recipe ? recipe->name : "",
                               .script = {bytes + 3, size - 3},
                               .max_operations = 3e5};
    if (harness_run(&plan).failures) {
        abort();
    }
    return 0;
}
