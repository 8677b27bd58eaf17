// Puts the fuzzer's bytes in place of an entry of the GPU's cache. A model must still run.
//
// An entry is a checksum, a key and its contents. The bytes replace the entry whose key is nearest
// to theirs. Most tunings get a true checksum, so that the contents reach their reader. A program
// does not: the fake driver aborts if it is ever handed a damaged one.
#include "fuzz/fuzzer.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mapping.h"
#include "gpu/rig.h"

enum {
    MAX_ENTRIES = 64,
    KEY_OFFSET = sizeof(uint64_t)
};

static void *folder;
static glob_t paths;
static ulna_mapping originals[MAX_ENTRIES];

static void remove_folder(void) {
    rig_remove_folder(&folder);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    assert_int_equal(rig_make_folder(&folder), 0);
    atexit(remove_folder);
    fuzz_use_gpu_cache(folder);
    char pattern[100];
    snprintf(pattern, sizeof pattern, "%s/*", (char *)folder);
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    assert_in_range(paths.gl_pathc, 2, MAX_ENTRIES);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        assert_ok(ulna_mapping_open(paths.gl_pathv[i], &originals[i], &error));
    }
    return 0;
}

static size_t common_end(const ulna_mapping *original, const uint8_t *bytes, size_t size) {
    size_t end = KEY_OFFSET;
    while (end < size && end < original->size && bytes[end] == original->bytes[end]) {
        end++;
    }
    return end;
}

// The checksum is FNV-1a of the contents, going on from the hash that names the file.
static uint64_t true_checksum(const char *path, const uint8_t *rest, size_t size) {
    uint64_t sum = strtoull(strrchr(path, '/') + 1, NULL, 16);
    for (size_t i = strnlen((const char *)rest, size) + 1; i < size; i++) {
        sum = (sum ^ rest[i]) * UINT64_C(0x100000001B3);
    }
    return sum;
}

// Makes a new file, since the old one may be mapped.
static void write_entry(const char *path, const void *sum, const uint8_t *bytes, size_t size) {
    remove(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    const size_t sum_bytes = size < KEY_OFFSET ? size : KEY_OFFSET;
    fwrite(sum, 1, sum_bytes, file);
    fwrite(bytes + sum_bytes, 1, size - sum_bytes, file);
    assert_int_equal(fclose(file), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    size_t nearest = 0;
    for (size_t i = 1; i < paths.gl_pathc; i++) {
        if (common_end(&originals[i], bytes, size) > common_end(&originals[nearest], bytes, size)) {
            nearest = i;
        }
    }
    const char *path = paths.gl_pathv[nearest];
    const bool is_sealed = size > KEY_OFFSET && bytes[0] >= 32 && strstr(path, ".tuning");
    const uint64_t sum = is_sealed ? true_checksum(path, bytes + KEY_OFFSET, size - KEY_OFFSET) : 0;
    write_entry(path, is_sealed ? (const void *)&sum : bytes, bytes, size);
    fuzz_use_gpu_cache(folder);
    write_entry(path, originals[nearest].bytes, originals[nearest].bytes, originals[nearest].size);
    return 0;
}
