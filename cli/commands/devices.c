// `ulna devices`: the OpenCL devices that the gpu back end can use.
#include "base/table.h"
#include "report/describe.h"

#include <stdlib.h>
#include <ulna/gpu.h>

static void print_text(const ulna_devices *found) {
    table rows = table_create(">Device|Name|Kind|>Units|>Memory|Platform|Driver|");
    for (size_t i = 0; i < ulna_devices_count(found); i++) {
        const ulna_device_info *device = ulna_devices_get(found, i);
        table_add(&rows, "%zu", i);
        table_add(&rows, "%s", device->name);
        table_add(&rows, "%s%s", device->kind, device->has_tensor_cores ? ", tensor cores" : "");
        table_add(&rows, "%d", device->compute_units);
        table_add(&rows, "%s", phrase_bytes((double)device->memory_bytes).text);
        table_add(&rows, "%s", device->platform);
        table_add(&rows, "%s", device->driver);
        table_add(&rows, "%s", device->is_default ? "(default)" : "");
    }
    table_print(&rows, 0);
}

static void print_json(const ulna_devices *found) {
    json *document = json_put_list(NULL, NULL);
    for (size_t i = 0; i < ulna_devices_count(found); i++) {
        const ulna_device_info *device = ulna_devices_get(found, i);
        json *object = json_put_object(document, NULL);
        json_put_integer(object, "index", (int64_t)i);
        json_put_text(object, "name", device->name);
        json_put_text(object, "kind", device->kind);
        json_put_text(object, "platform", device->platform);
        json_put_text(object, "driver", device->driver);
        json_put_integer(object, "compute_units", device->compute_units);
        json_put_integer(object, "memory_bytes", (int64_t)device->memory_bytes);
        json_put_boolean(object, "tensor_cores", device->has_tensor_cores);
        json_put_boolean(object, "default", device->is_default);
    }
    json_print(document, stdout);
}

static int devices(const arguments *given) {
    ulna_devices *found;
    ulna_error error;
    check(ulna_devices_list(NULL, &found, &error), &error);
    (flag_is_given(given, "json") ? print_json : print_text)(found);
    ulna_devices_free(found);
    return EXIT_SUCCESS;
}

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the OpenCL devices",
    .description = "Lists the devices that -b gpu can use. --device picks one, by its index or by\n"
                   "part of its name.",
    .flags = {json_flags},
    .examples = "ulna devices --json",
    .run = devices,
};
