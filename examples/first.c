// Runs the demo's model on a blank picture: first demo/fashion_mnist_i8.tflite
#include <stdio.h>
#include <ulna/ulna.h>

int main(int argc, char **argv) {
    static const int8_t picture[28 * 28];
    ulna_model *model = NULL;
    ulna_compiled *compiled = NULL;
    ulna_session *session = NULL;
    ulna_error error = {ULNA_INVALID_ARGUMENT, "usage: first MODEL"};
    const bool failed = argc != 2 || ulna_model_load(argv[1], NULL, &model, &error) ||
                        ulna_compile(model, NULL, &compiled, &error) ||
                        ulna_session_create(compiled, NULL, &session, &error) ||
                        ulna_session_set_input(session, 0, picture, sizeof picture, &error) ||
                        ulna_session_run(session, &error);
    const ulna_tensor *scores = failed ? NULL : ulna_session_output(session, 0);
    for (size_t i = 0; scores && i < ulna_tensor_count(scores); i++) {
        printf("class %zu: %d\n", i, ((const int8_t *)ulna_tensor_data(scores))[i]);
    }
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
    return failed && fprintf(stderr, "%s\n", error.message);
}
