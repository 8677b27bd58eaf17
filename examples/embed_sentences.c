// Sentence embeddings with a BERT encoder, such as Hugging Face's Xenova/all-MiniLM-L6-v2:
//
//     hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx vocab.txt --local-dir minilm
//     embed_sentences minilm/onnx/model.onnx minilm/vocab.txt "A cat sleeps." "A kitten naps."
//
// For each sentence it prints a line with its similarity to the first, and then its embedding.
// Sentences have different lengths, so the inputs are resized for each.
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ulna/ulna.h>
#include <utf8proc.h>

enum {
    MAX_TOKENS = 256,
    MAX_WORD_BYTES = 400,
    MAX_WIDTH = 4096,
};

typedef struct tokens {
    int64_t ids[MAX_TOKENS];
    int count;
} tokens;

static _Noreturn void fail(const char *subject, const char *cause) {
    fprintf(stderr, "embed_sentences: %s: %s\n", subject, cause);
    exit(1);
}

// ---- From text to tokens, by WordPiece ----------------------------------------------------------

// Enters each line in the C library's hash table, which then points into the result.
static char *read_vocabulary(const char *path) {
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t capacity = 0;
    if (!file || getdelim(&text, &capacity, '\0', file) < 0 || !hcreate(strlen(text))) {
        fail(path, "cannot read the vocabulary");
    }
    fclose(file);
    // A token's entry holds the address of a byte that is as far into the text as its number.
    char *number = text;
    for (char *rest = text; rest; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        hsearch((ENTRY){line, number}, ENTER);
    }
    return text;
}

static bool add_token(const char *vocabulary, const char *token, tokens *sentence) {
    const ENTRY *found = hsearch((ENTRY){(char *)token, NULL}, FIND);
    if (found && sentence->count < MAX_TOKENS) {
        sentence->ids[sentence->count++] = (const char *)found->data - vocabulary;
    }
    return found != NULL;
}

// Takes the longest known piece again and again. A word with an unknown part is all unknown.
static void add_word(const char *vocabulary, const char *word, int length, tokens *sentence) {
    const int first = sentence->count;
    for (int start = 0, end = length; start < length;) {
        char piece[MAX_WORD_BYTES + 3];
        snprintf(piece, sizeof piece, "%s%.*s", start ? "##" : "", end - start, word + start);
        if (end == start || length > MAX_WORD_BYTES) {
            sentence->count = first;
            add_token(vocabulary, "[UNK]", sentence);
            return;
        }
        const bool is_known = add_token(vocabulary, piece, sentence);
        start = is_known ? end : start;
        end = is_known ? length : end - 1;
    }
}

static bool is_space(int32_t letter) {
    const utf8proc_category_t category = utf8proc_category(letter);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CC;
}

// Punctuation, ASCII's symbols, and Chinese characters are each a word.
static bool stands_alone(int32_t letter) {
    const utf8proc_category_t category = utf8proc_category(letter);
    const utf8proc_category_t last = letter < 128 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO;
    return (category >= UTF8PROC_CATEGORY_PC && category <= last) ||
           (letter >= 0x3400 && letter <= 0x9FFF) || (letter >= 0x20000 && letter <= 0x2FA1F);
}

static int32_t to_lower(int32_t letter, void *context) {
    (void)context;
    return utf8proc_tolower(letter);
}

static tokens tokenize(const char *vocabulary, const char *text) {
    // The model knows lower case, without accents.
    uint8_t *plain;
    const ptrdiff_t size = utf8proc_map_custom(
        (const uint8_t *)text, 0, &plain,
        UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE | UTF8PROC_STRIPMARK, to_lower, NULL);
    if (size < 0) {
        fail(text, utf8proc_errmsg(size));
    }
    tokens sentence = {0};
    add_token(vocabulary, "[CLS]", &sentence);
    for (ptrdiff_t start = 0, at = 0, width; at <= size; at += width) {
        int32_t letter;
        width = utf8proc_iterate(plain + at, -1, &letter);
        if (is_space(letter) || stands_alone(letter)) {
            add_word(vocabulary, (const char *)plain + start, (int)(at - start), &sentence);
            add_word(vocabulary, (const char *)plain + at, is_space(letter) ? 0 : (int)width,
                     &sentence);
            start = at + width;
        }
    }
    sentence.count -= sentence.count == MAX_TOKENS;
    add_token(vocabulary, "[SEP]", &sentence);
    free(plain);
    return sentence;
}

// ---- From tokens to an embedding ----------------------------------------------------------------

static void check(ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        fail("Ulna", error->message);
    }
}

// The mean of the tokens' vectors, scaled to length 1. Returns its width.
static int embed(const ulna_compiled *compiled, ulna_session *session, const tokens *sentence,
                 float out_embedding[MAX_WIDTH]) {
    int64_t mask[MAX_TOKENS];
    const int64_t segments[MAX_TOKENS] = {0};
    for (int i = 0; i < sentence->count; i++) {
        mask[i] = 1;
    }
    ulna_error error;
    for (size_t i = 0; i < ulna_compiled_input_count(compiled); i++) {
        const char *name = ulna_tensor_name(ulna_compiled_input(compiled, i));
        const int64_t *data = strcmp(name, "input_ids") == 0        ? sentence->ids
                              : strcmp(name, "attention_mask") == 0 ? mask
                                                                    : segments;
        const int64_t dims[] = {1, sentence->count};
        check(ulna_session_resize_input(session, i, dims, 2, &error), &error);
        check(ulna_session_set_input(session, i, data, sentence->count * sizeof *data, &error),
              &error);
    }
    check(ulna_session_run(session, &error), &error);

    const ulna_tensor *output = ulna_session_output(session, 0);
    if (ulna_tensor_dtype(output) != ULNA_FLOAT32 || ulna_tensor_rank(output) != 3 ||
        ulna_tensor_dims(output)[2] > MAX_WIDTH) {
        fail(ulna_tensor_name(output), "not a float32 vector for each token");
    }
    const float *vectors = ulna_tensor_data(output);
    const int width = (int)ulna_tensor_dims(output)[2];
    float squares = 0;
    for (int i = 0; i < width; i++) {
        out_embedding[i] = 0;
        for (int64_t token = 0; token < ulna_tensor_dims(output)[1]; token++) {
            out_embedding[i] += vectors[token * width + i];
        }
        squares += out_embedding[i] * out_embedding[i];
    }
    for (int i = 0; i < width; i++) {
        out_embedding[i] /= sqrtf(squares);
    }
    return width;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: embed_sentences MODEL VOCABULARY SENTENCE...\n");
        return 2;
    }
    ulna_error error;
    ulna_model *model;
    ulna_compiled *compiled;
    ulna_session *session;
    check(ulna_model_load(argv[1], NULL, &model, &error), &error);
    check(ulna_compile(model, NULL, &compiled, &error), &error);
    check(ulna_session_create(compiled, NULL, &session, &error), &error);
    char *vocabulary = read_vocabulary(argv[2]);

    float first[MAX_WIDTH] = {0};
    float later[MAX_WIDTH];
    for (int argument = 3; argument < argc; argument++) {
        const tokens sentence = tokenize(vocabulary, argv[argument]);
        float *embedding = argument == 3 ? first : later;
        const int width = embed(compiled, session, &sentence, embedding);
        float similarity = 0;
        for (int i = 0; i < width; i++) {
            similarity += first[i] * embedding[i];
        }
        printf("%.4f\t", similarity);
        for (int i = 0; i < width; i++) {
            printf("%.6f%c", embedding[i], i + 1 < width ? ' ' : '\n');
        }
    }

    hdestroy();
    free(vocabulary);
    ulna_session_free(session);
    ulna_compiled_free(compiled);
    ulna_model_free(model);
    return 0;
}
