// What a run's outputs say, in words and in JSON, and saving them.
#ifndef CLI_REPORT_OUTPUTS_H
#define CLI_REPORT_OUTPUTS_H

#include "codecs/json.h"
#include "data/labels.h"
#include "model/engine.h"

// "DIR/output_3.npy". The caller frees it.
char *output_path(const char *folder, size_t index);
void outputs_save(const engine *loaded, const char *folder);

// Each output's type, shape, range and first values.
void outputs_print_summary(const engine *loaded);
void outputs_put_summary(const engine *loaded, json *parent);

// The first output whose classes the labels fit, or with no labels, that has the shape of scores.
bool outputs_find_scores(const engine *loaded, labels *names, array *out_scores, ulna_error *error);
void scores_print(const array *scores, const labels *names, size_t most);
void scores_put(const array *scores, const labels *names, size_t most, json *parent);

#endif
