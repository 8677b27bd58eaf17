// Saves a seed under the name of the test program, and a count.
#include "support/seed.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SEEDS = 100 // From one program.
};

void seed_keep(const ulna_model *model) {
    static int count;
    const char *folder = getenv("ULNA_SEEDS");
    if (folder && model && count < MAX_SEEDS) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/ulna/%s_%d", folder, program_invocation_short_name,
                 count++);
        ulna_options *options = NULL;
        if (ulna_options_create(&options, NULL) == ULNA_OK &&
            ulna_options_set(options, "optimize", "false", NULL) == ULNA_OK) {
            (void)ulna_model_save(model, path, options, NULL);
        }
        ulna_options_free(options);
    }
}
