// JSON through Jansson.
#include "codecs/json.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

static json *create_text(const char *text) {
    char *valid = text_as_utf8(text);
    json *node = json_string(valid);
    free(valid);
    return node;
}

static json *create(json_value value) {
    switch (value.kind) {
    case AS_OBJECT:
        return json_object();
    case AS_LIST:
        return json_array();
    case AS_TEXT:
        return value.text ? create_text(value.text) : json_null();
    case AS_NUMBER:
        return isfinite(value.number) ? json_real(value.number) : json_null();
    case AS_INTEGER:
        return json_integer(value.integer);
    default:
        return json_boolean(value.integer);
    }
}

json *json_put(json *parent, const char *key, json_value value) {
    json *node = create(value);
    if (!node || (parent && (key ? json_object_set_new(parent, key, node)
                                 : json_array_append_new(parent, node)) != 0)) {
        fail("out of memory");
    }
    return node;
}

void json_print(json *document, FILE *stream) {
    // Nine digits bring every float32 back exactly.
    json_dumpf(document, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    fputc('\n', stream);
    json_decref(document);
}
