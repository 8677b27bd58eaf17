// Fuzzes the command's reader of .npy files.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "data/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    // As `file_read` gives it, with a zero after it.
    const content file = {memcpy(allocate(size + 1, 1), bytes, size), size};
    array values;
    ulna_error error;
    if (npy_decode(file, &values, &error)) {
        if (values.bytes > size) {
            abort();
        }
        array_convert(&values, size % 2 ? ULNA_INT32 : ULNA_FLOAT16);
        free(values.data);
    }
    free(file.bytes);
    return 0;
}
