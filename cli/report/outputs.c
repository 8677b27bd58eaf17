// Summarizes, ranks and saves the outputs of a run.
#include "report/outputs.h"

#include "base/table.h"
#include "data/npy.h"
#include "report/describe.h"

#include <math.h>
#include <stdlib.h>

enum {
    PRINTED_VALUES = 10,
    JSON_VALUES = 4096
};

char *output_path(const char *folder, size_t index) {
    return text_format("%s/output_%zu.npy", folder, index);
}

void outputs_save(const engine *loaded, const char *folder) {
    folder_create(folder);
    for (size_t i = 0; i < engine_output_count(loaded); i++) {
        const array values = array_view(ulna_session_output(loaded->session, i));
        char *path = output_path(folder, i);
        npy_save(path, &values);
        free(path);
    }
}

// Of the real values, leaving out any NaN.
typedef struct statistics {
    double minimum, maximum, mean;
    size_t maximum_index;
    size_t nan_count;
} statistics;

static statistics statistics_of(const array *values) {
    statistics found = {.minimum = NAN, .maximum = NAN};
    for (size_t i = 0; i < values->count; i++) {
        const double value = array_get_real(values, i);
        if (isnan(value)) {
            found.nan_count++;
            continue;
        }
        found.maximum_index = value <= found.maximum ? found.maximum_index : i;
        found.minimum = fmin(found.minimum, value);
        found.maximum = fmax(found.maximum, value);
        found.mean += value;
    }
    found.mean /= (double)(values->count - found.nan_count);
    return found;
}

static void print_values(const array *values) {
    printf("  values%s", array_is_quantized(values) ? ", dequantized:" : ":");
    for (size_t i = 0; i < values->count && i < PRINTED_VALUES; i++) {
        printf(" %s", array_is_quantized(values)
                          ? phrase_format("%.4g", array_get_real(values, i)).text
                          : array_element_phrase(values, i, 5).text);
    }
    puts(values->count > PRINTED_VALUES ? " ..." : values->count == 0 ? " none" : "");
    if (values->count > 1) {
        const statistics found = statistics_of(values);
        printf("  min %.5g, mean %.5g, max %.5g at index %zu%s\n", found.minimum, found.mean,
               found.maximum, found.maximum_index,
               found.nan_count ? phrase_format(", %zu NaN", found.nan_count).text : "");
    }
}

void outputs_print_summary(const engine *loaded) {
    for (size_t i = 0; i < engine_output_count(loaded); i++) {
        const ulna_tensor *tensor = ulna_session_output(loaded->session, i);
        const array values = array_view(tensor);
        printf("output %zu '", i);
        text_print(stdout, ulna_tensor_name(tensor));
        printf("': %s %s%s%s\n", ulna_dtype_name(values.dtype), shape_phrase(values.shape).text,
               array_is_quantized(&values) ? ", " : "", quantization_phrase(tensor).text);
        print_values(&values);
    }
}

static void put_values(const array *values, json *list) {
    for (size_t i = 0; i < values->count; i++) {
        if (values->dtype == ULNA_INT64) {
            json_put_integer(list, NULL, ((const int64_t *)values->data)[i]);
        } else if (dtype_is_integer(values->dtype) && !array_is_quantized(values) &&
                   array_get(values, i) < 0x1p53) {
            json_put_integer(list, NULL, (int64_t)array_get(values, i));
        } else {
            json_put_number(list, NULL, array_get_real(values, i));
        }
    }
}

void outputs_put_summary(const engine *loaded, json *parent) {
    json *list = json_put_list(parent, "outputs");
    for (size_t i = 0; i < engine_output_count(loaded); i++) {
        const ulna_tensor *tensor = ulna_session_output(loaded->session, i);
        const array values = array_view(tensor);
        const statistics found = statistics_of(&values);
        json *object = json_put_tensor(list, tensor);
        json_put_number(object, "min", found.minimum);
        json_put_number(object, "mean", found.mean);
        json_put_number(object, "max", found.maximum);
        if (values.count <= JSON_VALUES) {
            put_values(&values, json_put_list(object, "values"));
        }
    }
}

bool outputs_find_scores(const engine *loaded, labels *names, array *out_scores,
                         ulna_error *error) {
    phrase shapes = {""};
    for (size_t i = 0; i < engine_output_count(loaded); i++) {
        const array scores = array_view(ulna_session_output(loaded->session, i));
        const size_t class_count = scores.count > 0 ? class_count_of(scores.shape) : 0;
        if (class_count > 0 && (names->count == 0 || labels_fit(names, class_count))) {
            *out_scores = scores;
            return true;
        }
        phrase_append(&shapes, "%s%s", i > 0 ? ", " : "", shape_phrase(scores.shape).text);
    }
    if (names->count == 0) {
        return REFUSE(error, "%s: no output has one score for each class; they are %s",
                      loaded->path, shapes.text);
    }
    return REFUSE(error, "%s has %s, but no output of %s scores that many classes; they are %s",
                  names->source, phrase_count(names->count, "label").text, loaded->path,
                  shapes.text);
}

// A ranked class of one item in the batch.
typedef struct guess {
    size_t item, class_index;
    double score;
} guess;

// The caller frees the list.
static guess *best_guesses(const array *scores, size_t most, size_t *out_count) {
    const size_t class_count = class_count_of(scores->shape);
    const size_t item_count = scores->count / class_count;
    most = most < class_count ? most : class_count;
    guess *guesses = allocate(item_count * most, sizeof *guesses);
    size_t *classes = allocate(most, sizeof *classes);
    for (size_t item = 0; item < item_count; item++) {
        rank_classes(scores, item, most, classes);
        for (size_t i = 0; i < most; i++) {
            guesses[item * most + i] =
                (guess){item, classes[i], array_get_real(scores, item * class_count + classes[i])};
        }
    }
    free(classes);
    *out_count = item_count * most;
    return guesses;
}

void scores_print(const array *scores, const labels *names, size_t most) {
    size_t count;
    guess *guesses = best_guesses(scores, most, &count);
    const bool is_batch = guesses[count - 1].item > 0;
    table rows = table_create("|>||");
    for (const guess *each = guesses; each < guesses + count; each++) {
        const char *name = labels_name(names, each->class_index);
        table_add(&rows, "%s", is_batch ? phrase_format("item %zu", each->item).text : "");
        table_add(&rows, "%.4f", each->score);
        table_add(&rows, "%s", name ? name : "");
        table_add(&rows, "(class %zu)", each->class_index);
    }
    table_print(&rows, 2);
    free(guesses);
}

void scores_put(const array *scores, const labels *names, size_t most, json *parent) {
    size_t count;
    guess *guesses = best_guesses(scores, most, &count);
    json *list = json_put_list(parent, "classes");
    for (const guess *each = guesses; each < guesses + count; each++) {
        json *object = json_put_object(list, NULL);
        json_put_integer(object, "item", (int64_t)each->item);
        json_put_integer(object, "class", (int64_t)each->class_index);
        json_put_text(object, "label", labels_name(names, each->class_index));
        json_put_number(object, "score", each->score);
    }
    free(guesses);
}
