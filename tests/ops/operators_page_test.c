// Checks that docs/operators.md is what the code says. With --write, it writes that page.
#include "harness/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/compiled.h"
#include "ulna/builder.h"

static const char PATH[] = ULNA_SOURCE_DIR "/docs/operators.md";

static const char INTRODUCTION[] =
    "# Operators\n\n"
    "Importers and the [builder](builder.md) turn their layers into these operators. The table "
    "says\n"
    "which back ends run each, by the type of its main input.\n\n"
    "| Mark | Meaning |\n|---|---|\n"
    "| R, C, G | `ref`, `cpu` and `gpu` took every case that was put to them |\n"
    "| c, g | That back end took some. `ulna info` gives its reason for a layer that it declines "
    "|\n"
    "| host | The runtime does it, whatever the back ends |\n"
    "| empty | The operator does not take the type, or the test harness draws no such case |\n\n"
    "`q` marks a quantized type. The other integers are the 8-bit and 16-bit ones, uint32 and "
    "uint64.\n"
    "`build/tests/operators_page_test --write` makes this page from the harness's random cases, "
    "and\n"
    "the tests fail when it is stale.\n\n";

static const char *const COLUMNS[] = {"float32", "float16",        "bfloat16", "float64",
                                      "q int8",  "q uint8",        "q int16",  "int32",
                                      "int64",   "other integers", "bool"};
static const char *const BACKENDS[] = {"ref", "cpu", "gpu"};

enum {
    COLUMN_COUNT = ULNA_COUNT_OF(COLUMNS),
    OTHER_INTEGERS = COLUMN_COUNT - 2,
    BACKEND_COUNT = ULNA_COUNT_OF(BACKENDS),
    MAX_ROWS = 200,
    MAX_PAGE = 1 << 16
};

typedef struct row {
    char name[64];
    bool is_host;
    int asked[COLUMN_COUNT];
    int taken[COLUMN_COUNT][BACKEND_COUNT];
} row;

typedef struct survey {
    ulna_compiled *opened[BACKEND_COUNT]; // NULL for one that this machine lacks.
    row rows[MAX_ROWS];
    int row_count;
} survey;

// A model with no layer, compiled only to open the back end.
static ulna_compiled *open_backend(const char *name) {
    ulna_network *network;
    ulna_model *model;
    ulna_options *options;
    ulna_compiled *compiled = NULL;
    assert_ok(ulna_network_create(NULL, &network, &error));
    ulna_network_output(
        network, NULL,
        ulna_network_input(network, NULL, ulna_network_type(network, ULNA_FLOAT32), NULL, 0));
    assert_ok(ulna_network_finish(network, &model, &error));
    assert_ok(ulna_options_create(&options, &error));
    assert_ok(ulna_options_set(options, "backends", name, &error));
    ulna_compile(model, options, &compiled, NULL);
    ulna_options_free(options);
    ulna_model_free(model);
    ulna_network_free(network);
    return compiled;
}

static int column_of(const ulna_node *node) {
    const bool has_condition = strcmp(node->op->name, "select") == 0;
    const ulna_type *type =
        node->input_count ? &node->inputs[has_condition]->type : &node->outputs[0]->type;
    char name[32];
    snprintf(name, sizeof name, "%s%s", type->quantization ? "q " : "",
             ulna_dtype_name(type->dtype));
    for (int column = 0; column < COLUMN_COUNT; column++) {
        if (strcmp(COLUMNS[column], name) == 0) {
            return column;
        }
    }
    return OTHER_INTEGERS;
}

static row *row_of(survey *all, const ulna_node *node) {
    const char *kind = ulna_node_operator(node);
    const bool has_kind = strcmp(kind, node->op->name) != 0;
    row *next = &all->rows[all->row_count];
    assert_in_range(all->row_count, 0, MAX_ROWS - 1);
    snprintf(next->name, sizeof next->name, "%s%s%s", node->op->name, has_kind ? " " : "",
             has_kind ? kind : "");
    row *found = all->rows;
    while (strcmp(found->name, next->name) != 0) {
        found++;
    }
    all->row_count += found == next;
    return found;
}

static void ask(void *context, const ulna_node *node) {
    survey *all = context;
    row *entry = row_of(all, node);
    const int column = column_of(node);
    entry->is_host = node->op->flags & (ULNA_OP_CONTROL | ULNA_OP_VIEW | ULNA_OP_READS_SHAPE);
    entry->asked[column]++;
    for (int i = 0; i < BACKEND_COUNT && !entry->is_host; i++) {
        const ulna_engine *engine = all->opened[i] ? &all->opened[i]->engines[0] : NULL;
        ulna_error reason;
        entry->taken[column][i] +=
            engine && engine->backend->supports(engine->state, node, &reason) == ULNA_OK;
    }
}

static int compare_rows(const void *a, const void *b) {
    return strcmp(((const row *)a)->name, ((const row *)b)->name);
}

static void print_row(const row *entry, FILE *page) {
    fprintf(page, "| %s |", entry->name);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        fputs(entry->is_host ? " host" : " ", page);
        for (int i = 0; i < BACKEND_COUNT; i++) {
            const int taken = entry->taken[column][i];
            if (taken) {
                fputc(taken == entry->asked[column] ? BACKENDS[i][0] - 'a' + 'A' : BACKENDS[i][0],
                      page);
            }
        }
        fputs(" |", page);
    }
    fputc('\n', page);
}

// Returns whether this machine has the `gpu` back end.
static bool print_page(FILE *page) {
    static survey all;
    for (int i = 0; i < BACKEND_COUNT; i++) {
        all.opened[i] = open_backend(BACKENDS[i]);
    }
    harness_visit_nodes(1000, ask, &all);
    qsort(all.rows, all.row_count, sizeof *all.rows, compare_rows);
    fprintf(page, "%s| Operator |", INTRODUCTION);
    for (int column = 0; column < COLUMN_COUNT; column++) {
        fprintf(page, " %s |", COLUMNS[column]);
    }
    for (int column = 0; column <= COLUMN_COUNT; column++) {
        fputs(column ? "---|" : "\n|---|", page);
    }
    fputc('\n', page);
    for (int i = 0; i < all.row_count; i++) {
        print_row(&all.rows[i], page);
    }
    const bool has_gpu = all.opened[BACKEND_COUNT - 1];
    for (int i = 0; i < BACKEND_COUNT; i++) {
        ulna_compiled_free(all.opened[i]);
    }
    return has_gpu;
}

// The mark of `gpu` is the last of a cell that starts with that of `ref`.
static void remove_gpu_marks(char *page) {
    char *kept = page;
    bool is_in_marks = false;
    for (const char *at = page; *at; at++) {
        is_in_marks = *at == 'R' || (is_in_marks && strchr("CcGg", *at));
        if (!is_in_marks || !strchr("Gg", *at)) {
            *kept++ = *at;
        }
    }
    *kept = '\0';
}

TEST(the_page_of_operators_is_up_to_date) {
    static char made[MAX_PAGE];
    static char stored[MAX_PAGE];
    FILE *memory = fmemopen(made, sizeof made - 1, "w");
    FILE *file = fopen(PATH, "r");
    assert_true(memory && file && fread(stored, 1, sizeof stored - 1, file) > 0);
    if (!print_page(memory)) {
        remove_gpu_marks(stored);
    }
    fclose(memory);
    fclose(file);
    if (strcmp(made, stored) != 0) {
        fail_msg("%s is stale: run this program with --write, where there is an OpenCL device",
                 PATH);
    }
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "--write") == 0) {
        FILE *file = fopen(PATH, "w");
        const bool is_whole = file && print_page(file);
        return file && fclose(file) == 0 && is_whole ? 0 : 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_of_operators_is_up_to_date),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
