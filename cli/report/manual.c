// Writes ulna(1) in roff, and a completion function for bash.
#include "report/manual.h"

#include <string.h>

static void print_roff(const char *text) {
    for (const char *at = text; *at; at++) {
        const bool starts_line = at == text || at[-1] == '\n';
        fputs(starts_line && strchr(".'", *at) ? "\\&" : *at == '-' ? "\\" : "", stdout);
        putchar(*at);
    }
    putchar('\n');
}

static void print_command_section(const command *owner) {
    fputs(".SS ", stdout);
    print_roff(phrase_format("ulna %s %s", owner->name, owner->operands).text);
    print_roff(owner->description);
    const flag *each;
    for (size_t i = 0; (each = command_flag(owner, i)); i++) {
        fputs(".TP\n.B ", stdout);
        print_roff(flag_phrase(each).text);
        print_roff(each->help);
    }
    puts(".PP\n.EX");
    print_roff(owner->examples);
    puts(".EE");
}

void print_manual(const command *const *list) {
    printf(".TH ULNA 1 \"\" \"ulna %s\" \"User Commands\"\n"
           ".SH NAME\nulna \\- run, time and inspect neural networks\n"
           ".SH SYNOPSIS\n.B ulna\n.I COMMAND\n.RI [ ARGUMENT ]...\n"
           ".SH DESCRIPTION\nUlna runs a trained model on the CPU or on a GPU.\n"
           "A value in parentheses after a flag's meaning is its default.\n"
           ".SH COMMANDS\n",
           ulna_version());
    for (; *list; list++) {
        print_command_section(*list);
    }
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B ULNA_ISA\nCaps the instruction set, as in portable or avx2.\n"
         ".TP\n.B ULNA_OPENCL_LIBRARY\nThe OpenCL library to open.\n"
         ".SH EXIT STATUS\n" EXIT_STATUS_HELP);
}

// The words that may follow a flag; NULL for the names of files, which bash offers by default.
static const char *value_words(const flag *definition) {
    if (definition->option && strcmp(definition->option, "backends") == 0) {
        return "cpu|gpu|ref";
    }
    return definition->kind == FLAG_CHOICE ? definition->value_name
           : definition->kind == FLAG_PATH || definition->kind == FLAG_SWITCH ? NULL
                                                                              : "";
}

static void print_command_cases(const command *owner) {
    const flag *each;
    for (size_t i = 0; (each = command_flag(owner, i)); i++) {
        if (value_words(each)) {
            printf("    %s,--%s,*", owner->name, each->name);
            if (each->letter) {
                printf(" | %s,-%c,*", owner->name, each->letter);
            }
            printf(") words='%s' ;;\n", value_words(each));
        }
    }
    printf("    %s,*,-*) words='", owner->name);
    for (size_t i = 0; (each = command_flag(owner, i)); i++) {
        printf("%s--%s", i > 0 ? "|" : "", each->name);
    }
    puts("' ;;");
}

void print_bash_completion(const command *const *list) {
    puts("# Completion for ulna, in bash. In zsh, run bashcompinit first.\n"
         "_ulna() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words\n"
         "    ((COMP_CWORD > 1)) || command=help\n"
         "    [[ ${COMP_WORDS[0]} != *ExecuteNetwork ]] || command=execute-network\n"
         "    case $command,${COMP_WORDS[COMP_CWORD - 1]},$word in");
    for (const command *const *each = list; *each; each++) {
        print_command_cases(*each);
    }
    fputs("    help,*) words='", stdout);
    for (const command *const *each = list; *each; each++) {
        printf("%s%s", each > list ? "|" : "", (*each)->name);
    }
    puts("' ;;\n"
         "    esac\n"
         "    ((COMP_CWORD > 1)) || [[ $command,$word != help,-* ]] || words='--help|--version'\n"
         "    COMPREPLY=($(compgen -W \"${words//|/ }\" -- \"$word\"))\n"
         "}\n"
         "complete -o default -F _ulna ulna ExecuteNetwork");
}
