// A model in Graphviz's DOT language.
#ifndef CLI_REPORT_DOT_H
#define CLI_REPORT_DOT_H

#include <stdio.h>
#include <ulna/inspect.h>

// With `compiled`, `model` must be its optimized model, and nodes are coloured by back end.
void dot_write(FILE *stream, const ulna_model *model, const ulna_compiled *compiled);

#endif
