// Loads and runs the demo's classifier.
#include "runtime/demo.h"

#include <string.h>

enum {
    PIXELS = 28 * 28
};

void demo_open(void) {
    ulna_model_free(stage.model);
    assert_ok(ulna_model_load(DEMO_PATH, stage.options, &stage.model, &error));
    stage_open();
}

ulna_status demo_classify(ulna_session *session, int seed, int8_t out_scores[DEMO_CLASSES]) {
    int8_t picture[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        picture[i] = (int8_t)(i * seed);
    }
    ULNA_TRY(ulna_session_set_input(session, 0, picture, sizeof picture, NULL));
    ULNA_TRY(ulna_session_run(session, NULL));
    memcpy(out_scores, ulna_tensor_data(ulna_session_output(session, 0)), DEMO_CLASSES);
    return ULNA_OK;
}
