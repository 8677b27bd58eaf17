// `ulna help`: the overview, and each command's help.
#include "base/table.h"
#include "commands/commands.h"
#include "report/manual.h"

#include <stdlib.h>
#include <string.h>

static const flag help_flags[] = {
    {"options", 0, FLAG_SWITCH, .help = "List the library's options, which -O sets"},
    {"manual", 0, FLAG_SWITCH, .help = "Print the manual page, in roff"},
    {"completion", 0, FLAG_SWITCH, .help = "Print the completion script for bash"},
    {0},
};

static void print_examples(const char *lines, size_t most) {
    for (; *lines && most > 0; most--) {
        const int length = (int)strcspn(lines, "\n");
        printf("  %.*s\n", length, lines);
        lines += length + (lines[length] != 0);
    }
}

static void print_overview(void) {
    puts("Ulna runs neural networks.\n\n"
         "Usage: ulna COMMAND [ARGUMENT]...\n"
         "       ulna --version\n\n"
         "Commands:");
    table rows = table_create("|");
    for (const command *const *each = commands; *each; each++) {
        table_add(&rows, "%s", (*each)->name);
        table_add(&rows, "%s", (*each)->summary);
    }
    table_print(&rows, 2);
    puts("\nExamples:");
    for (const command *const *each = commands; *each; each++) {
        print_examples((*each)->examples, 1);
    }
    puts("\n'ulna COMMAND --help' lists a command's flags.\n" EXIT_STATUS_HELP);
}

void print_command_help(const command *owner) {
    printf("Usage: ulna %s %s%s[FLAG]...\n\n%s\n\nFlags:\n", owner->name, owner->operands,
           *owner->operands ? " " : "", owner->description);
    table rows = table_create("|");
    const flag *each;
    for (size_t i = 0; (each = command_flag(owner, i)); i++) {
        table_add(&rows, "%s%s", each->letter ? "" : "    ", flag_phrase(each).text);
        table_add(&rows, "%s", each->help);
    }
    table_print(&rows, 2);
    puts("\nExamples:");
    print_examples(owner->examples, SIZE_MAX);
}

static void print_options(void) {
    table rows = table_create("|");
    for (size_t i = 0; ulna_option_name(i); i++) {
        table_add(&rows, "%s", ulna_option_name(i));
        table_add(&rows, "%s", ulna_option_help(i));
    }
    table_print(&rows, 0);
}

static int help(const arguments *given) {
    if (flag_is_given(given, "options")) {
        print_options();
    } else if (flag_is_given(given, "manual")) {
        print_manual(commands);
    } else if (flag_is_given(given, "completion")) {
        print_bash_completion(commands);
    } else if (given->operand_count > 0) {
        print_command_help(command_named(given->operands[0]));
    } else {
        print_overview();
    }
    return EXIT_SUCCESS;
}

const command help_command = {
    .name = "help",
    .operands = "[COMMAND]",
    .most_operands = 1,
    .summary = "Explain a command",
    .description = "Lists the commands, or explains one.",
    .flags = {help_flags},
    .examples = "ulna help run\n"
                "source <(ulna help --completion)",
    .run = help,
};
