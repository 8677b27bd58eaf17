// `ulna run`: runs a model on files, and shows or saves what comes out.
#include "model/describe.h"
#include "model/inputs.h"
#include "model/outputs.h"

#include <stdlib.h>

static const flag run_flags[] = {
    {"output", 'o', FLAG_PATH, "DIR", .help = "Save output_0.npy, output_1.npy and so on there"},
    {"labels", 'l', FLAG_PATH, "FILE", .help = "The classes' names, one to a line"},
    {"top", 0, FLAG_COUNT, "N", .help = "How many classes to show (5)"},
    {"runs", 0, FLAG_COUNT, "N", .help = "Run N times, carrying state over (1)"},
    {0},
};

static int run(const arguments *given) {
    engine loaded = engine_open(given);
    const char *labels_path = flag_text(given, "labels", NULL);
    labels names = labels_path ? labels_load(labels_path) : (labels){0};
    inputs feed = inputs_create(&loaded, given);
    inputs_read_given(&feed, given);
    inputs_require_all(&feed);
    for (int i = (int)flag_number(given, "runs", 1); i > 0; i--) {
        engine_run(&loaded);
    }
    if (flag_is_given(given, "output")) {
        outputs_save(&loaded, flag_text(given, "output", NULL));
    }
    if (labels_path) {
        const array scores = outputs_find_scores(&loaded, &names);
        scores_print(&scores, &names, (size_t)flag_number(given, "top", 5));
    } else if (!flag_is_given(given, "output")) {
        outputs_print_summary(&loaded);
    }
    labels_free(&names);
    inputs_free(&feed);
    engine_close(&loaded);
    return EXIT_SUCCESS;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Run a model on files",
    .description = "Runs a model. Files without a name fill its inputs in order.",
    .flags = {input_flags, run_flags, shape_flags, picture_flags, engine_flags},
    .examples = "ulna run mobilenet.tflite -i cat.jpg --labels labels.txt\n"
                "ulna run encoder.onnx -i tokens=tokens.npy -i mask=mask.npy -o results",
    .run = run,
};
