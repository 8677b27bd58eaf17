// Reads the few fields of TFLITE_METADATA, a FlatBuffer, that the command uses.
#include "model/metadata.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/inspect.h>

// The schema's field numbers and constants. A union is two fields: its type, then its value.
enum {
    MODEL_SUBGRAPHS = 3,
    SUBGRAPH_INPUTS = 2,
    SUBGRAPH_OUTPUTS = 3,
    TENSOR_CONTENT = 3,
    TENSOR_PROCESS_UNITS = 4,
    TENSOR_FILES = 6,
    UNION_TYPE = 0,
    UNION_VALUE = 1,
    NORMALIZATION_MEAN = 0,
    NORMALIZATION_DEVIATION = 1,
    AUDIO_SAMPLE_RATE = 0,
    FILE_NAME = 0,
    FILE_TYPE = 2,
};
enum {
    UNIT_NORMALIZATION = 1,
    CONTENT_AUDIO = 4,
    FILE_AXIS_LABELS = 2,
    FILE_VALUE_LABELS = 3
};

// A place in the buffer. Offset 0 stands for what is absent, and all that it leads to is absent.
typedef struct place {
    content buffer;
    uint64_t offset;
} place;

static place moved(place from, int64_t distance) {
    return (place){from.buffer, from.offset ? from.offset + (uint64_t)distance : 0};
}

static uint32_t number_at(place at, size_t size) {
    uint32_t number = 0;
    if (at.offset > 0 && at.offset < at.buffer.size && size <= at.buffer.size - at.offset) {
        memcpy(&number, at.buffer.bytes + at.offset, size);
    }
    return number;
}

static place follow(place link) {
    return number_at(link, 4) ? moved(link, number_at(link, 4)) : (place){link.buffer, 0};
}

static place field(place table, int number) {
    const place layout = moved(table, -(int64_t)(int32_t)number_at(table, 4));
    const uint32_t entry = 4 + 2 * number;
    const uint32_t distance = entry < number_at(layout, 2) ? number_at(moved(layout, entry), 2) : 0;
    return distance ? moved(table, distance) : (place){table.buffer, 0};
}

static size_t length_of(place vector) {
    return number_at(vector, 4) < vector.buffer.size ? number_at(vector, 4) : 0;
}

static place element(place vector, size_t index) {
    return index < length_of(vector) ? moved(vector, 4 + 4 * (int64_t)index)
                                     : (place){vector.buffer, 0};
}

static place child(place table, int number) {
    return follow(field(table, number));
}

static content find_entry(const ulna_model *model, const char *name) {
    content entry = {0};
    for (size_t i = 0; !entry.bytes && i < ulna_model_metadata_count(model); i++) {
        if (strcmp(ulna_model_metadata_name(model, i), name) == 0) {
            entry.bytes = (unsigned char *)ulna_model_metadata(model, i, &entry.size);
        }
    }
    return entry;
}

// The first subgraph's list of inputs or of outputs.
static place find_tensors(const ulna_model *model, int list) {
    const content buffer = find_entry(model, "TFLITE_METADATA");
    uint32_t root = 0;
    if (buffer.size >= sizeof root) {
        memcpy(&root, buffer.bytes, sizeof root);
    }
    return child(follow(element(child((place){buffer, root}, MODEL_SUBGRAPHS), 0)), list);
}

static place find_input(const ulna_model *model, size_t index) {
    return follow(element(find_tensors(model, SUBGRAPH_INPUTS), index));
}

// A list of one number serves every channel. NaN if the list is empty.
static float channel_value(place list, size_t channel) {
    const uint32_t bits = number_at(element(list, channel < length_of(list) ? channel : 0), 4);
    float value;
    memcpy(&value, &bits, sizeof value);
    return length_of(list) > 0 ? value : NAN;
}

static normalization read_normalization(place options) {
    normalization found = {.is_set = true};
    for (size_t i = 0; i < PICTURE_CHANNELS; i++) {
        found.mean[i] = channel_value(child(options, NORMALIZATION_MEAN), i);
        found.deviation[i] = channel_value(child(options, NORMALIZATION_DEVIATION), i);
        found.is_set &= isfinite(found.mean[i]) && isnormal(found.deviation[i]);
    }
    return found;
}

normalization metadata_normalization(const ulna_model *model, size_t input_index) {
    const place units = child(find_input(model, input_index), TENSOR_PROCESS_UNITS);
    for (size_t i = 0; i < length_of(units); i++) {
        const place unit = follow(element(units, i));
        if (number_at(field(unit, UNION_TYPE), 1) == UNIT_NORMALIZATION) {
            return read_normalization(child(unit, UNION_VALUE));
        }
    }
    return (normalization){0};
}

double metadata_sample_rate(const ulna_model *model, size_t input_index) {
    const place kind = child(find_input(model, input_index), TENSOR_CONTENT);
    const bool is_audio = number_at(field(kind, UNION_TYPE), 1) == CONTENT_AUDIO;
    return is_audio ? number_at(field(child(kind, UNION_VALUE), AUDIO_SAMPLE_RATE), 4) : 0;
}

// The name of the first file of labels that an output has; empty if there is none.
static phrase find_labels_name(const ulna_model *model) {
    enum {
        MOST_SEARCHED = 256
    };
    const place outputs = find_tensors(model, SUBGRAPH_OUTPUTS);
    phrase name = {""};
    for (size_t i = 0; i < length_of(outputs) && i < MOST_SEARCHED; i++) {
        const place files = child(follow(element(outputs, i)), TENSOR_FILES);
        for (size_t j = 0; !*name.text && j < length_of(files) && j < MOST_SEARCHED; j++) {
            const place file = follow(element(files, j));
            const uint32_t type = number_at(field(file, FILE_TYPE), 1);
            const place text = child(file, FILE_NAME);
            const bool has_labels = type == FILE_AXIS_LABELS || type == FILE_VALUE_LABELS;
            for (size_t k = 0; has_labels && k < length_of(text) && k + 1 < sizeof name.text; k++) {
                name.text[k] = (char)number_at(moved(text, 4 + (int64_t)k), 1);
            }
        }
    }
    return name;
}

labels labels_for_model(const ulna_model *model, const char *path) {
    labels names = {0};
    ulna_error error;
    if (path) {
        content file;
        if (!file_read(path, &file, &error) || !labels_decode(file, path, &names, &error)) {
            fail("%s: %s", path, error.message);
        }
        free(file.bytes);
        return names;
    }
    const phrase name = find_labels_name(model);
    const content entry = find_entry(model, name.text);
    if (entry.bytes && !labels_decode(entry, name.text, &names, &error)) {
        warn("the model's own %s: %s", name.text, error.message);
    }
    return names;
}
