// The demo's classifier, as a real model for the stage.
#ifndef ULNA_TESTS_RUNTIME_DEMO_H
#define ULNA_TESTS_RUNTIME_DEMO_H

#include "runtime/stage.h"

#define DEMO_PATH ULNA_SOURCE_DIR "/demo/fashion_mnist_i8.tflite"

enum {
    DEMO_CLASSES = 10
};

// Makes it the stage's model, and opens a session.
void demo_open(void);
// Runs a picture that follows from `seed`. Any thread may call this.
ulna_status demo_classify(ulna_session *session, int seed, int8_t out_scores[DEMO_CLASSES]);

#endif
