// Parses a command line against a command's tables of flags.
#include "base/flags.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FLAGS = 96,
    FIRST_LONG_CODE = 256
};

phrase flag_phrase(const flag *definition) {
    phrase text = definition->letter ? phrase_format("-%c, ", definition->letter) : (phrase){""};
    phrase_append(&text, "--%s", definition->name);
    if (definition->value_name) {
        phrase_append(&text, " %s", definition->value_name);
    }
    return text;
}

const flag *command_flag(const command *owner, size_t index) {
    static const flag help = {"help", 'h', FLAG_SWITCH, .help = "Show this help"};
    for (const flag *const *group = owner->flags; *group; group++) {
        for (const flag *each = *group; each->name; each++) {
            if (index-- == 0) {
                return each;
            }
        }
    }
    return index == 0 ? &help : NULL;
}

static bool is_choice(const char *value, const char *choices) {
    return !strchr(value, '|') &&
           strstr(phrase_format("|%s|", choices).text, phrase_format("|%s|", value).text);
}

// What the flag's value should have been, or NULL if it is fine.
static const char *unmet_expectation(const flag *definition, const char *value) {
    char *end;
    const double number = strtod(value, &end);
    const bool is_amount = end != value && *end == 0 && isfinite(number) && number >= 0;
    const bool is_index = is_amount && number <= INT_MAX && !value[strspn(value, "0123456789")];
    switch (definition->kind) {
    case FLAG_SWITCH:
        return is_choice(value, "true|false") ? NULL : "true or false";
    case FLAG_CHOICE:
        return is_choice(value, definition->value_name) ? NULL : definition->value_name;
    case FLAG_COUNT:
        return is_index && number >= 1 ? NULL : "a whole number from 1 to 2147483647";
    case FLAG_INDEX:
        return is_index ? NULL : "a whole number from 0 to 2147483647";
    case FLAG_AMOUNT:
        return is_amount ? NULL : "a number, 0 or more";
    default:
        return *value ? NULL : "a value";
    }
}

// The command's flags in the form that getopt_long reads.
typedef struct grammar {
    char letters[2 * MAX_FLAGS + 3];
    struct option names[MAX_FLAGS + 1];
} grammar;

static void build_grammar(const command *owner, grammar *out_grammar) {
    // '-' yields operands in place, whatever the environment says; ':' reports a missing value.
    *out_grammar = (grammar){.letters = "-:"};
    char *letter = out_grammar->letters + 2;
    const flag *each;
    for (int i = 0; i < MAX_FLAGS && (each = command_flag(owner, i)); i++) {
        const bool has_value = each->kind != FLAG_SWITCH;
        const int code = each->letter ? each->letter : FIRST_LONG_CODE + i;
        out_grammar->names[i] = (struct option){
            each->name, has_value ? required_argument : optional_argument, NULL, code};
        if (each->letter) {
            *letter++ = each->letter;
        }
        if (each->letter && has_value) {
            *letter++ = ':';
        }
    }
}

static const flag *flag_with_code(const command *owner, const grammar *forms, int code) {
    for (size_t i = 0; forms->names[i].name; i++) {
        if (forms->names[i].val == code) {
            return command_flag(owner, i);
        }
    }
    return NULL;
}

static _Noreturn void fail_with_hint(const command *owner, phrase problem) {
    fail_usage("%s: %s\nTry 'ulna %s --help'.", owner->name, problem.text, owner->name);
}

// `culprit` is the flag that getopt_long took `word` for, if any.
static phrase describe_misuse(const flag *culprit, const char *word) {
    if (!culprit) {
        return optopt ? phrase_format("unknown flag -%c", optopt)
                      : phrase_format("unknown flag %s", word);
    }
    return phrase_format("--%s needs a value: %s", culprit->name, culprit->value_name);
}

static void add_flag(arguments *given, const flag *definition, const char *value) {
    const char *expected = unmet_expectation(definition, value);
    if (expected) {
        fail_with_hint(given->command,
                       phrase_format("--%s takes %s, not '%s'", definition->name, expected, value));
    }
    given->flags = grow(given->flags, given->flag_count, sizeof *given->flags);
    given->flags[given->flag_count++] = (argument){definition, value};
}

static void check_operand_count(const arguments *given) {
    const command *owner = given->command;
    if (given->operand_count < owner->least_operands) {
        fail_with_hint(owner, phrase_format("expected %s", owner->operands));
    }
    if (given->operand_count > owner->most_operands) {
        fail_with_hint(owner, phrase_format("unexpected argument '%s'",
                                            given->operands[owner->most_operands]));
    }
}

arguments arguments_parse(const command *owner, int word_count, char **words) {
    grammar forms;
    build_grammar(owner, &forms);
    arguments given = {owner, .operands = allocate(word_count, sizeof(char *))};
    for (int code; (code = getopt_long(word_count, words, forms.letters, forms.names, NULL)) > 0;) {
        const flag *definition = flag_with_code(owner, &forms, code);
        if (code == 1) {
            given.operands[given.operand_count++] = optarg;
        } else if (definition) {
            add_flag(&given, definition, optarg ? optarg : "true");
        } else {
            const flag *culprit = flag_with_code(owner, &forms, optopt);
            fail_with_hint(owner, describe_misuse(culprit, words[optind - 1]));
        }
    }
    while (optind < word_count) {
        given.operands[given.operand_count++] = words[optind++];
    }
    if (!flag_is_given(&given, "help")) {
        check_operand_count(&given);
    }
    return given;
}

void arguments_free(arguments *given) {
    free(given->flags);
    free(given->operands);
}

static const argument *find_last(const arguments *given, const char *name) {
    for (size_t i = given->flag_count; i-- > 0;) {
        if (strcmp(given->flags[i].flag->name, name) == 0) {
            return &given->flags[i];
        }
    }
    return NULL;
}

const char *flag_text(const arguments *given, const char *name, const char *fallback) {
    const argument *last = find_last(given, name);
    return last ? last->value : fallback;
}

double flag_number(const arguments *given, const char *name, double fallback) {
    const char *value = flag_text(given, name, NULL);
    return value ? strtod(value, NULL) : fallback;
}

bool flag_is_given(const arguments *given, const char *name) {
    const argument *last = find_last(given, name);
    return last && (last->flag->kind != FLAG_SWITCH || strcmp(last->value, "true") == 0);
}

string_list flag_values(const arguments *given, const char *name) {
    string_list values = {0};
    for (size_t i = 0; i < given->flag_count; i++) {
        if (strcmp(given->flags[i].flag->name, name) == 0) {
            string_list_add(&values, given->flags[i].value);
        }
    }
    return values;
}
