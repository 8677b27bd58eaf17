// The manual page and the shell's completion, written from the commands' tables.
#ifndef CLI_REPORT_MANUAL_H
#define CLI_REPORT_MANUAL_H

#include "base/flags.h"

#define EXIT_STATUS_HELP                                                                           \
    "The exit status is 0 on success, 1 for a bad file or a failed run, 2 for bad usage."

// NULL ends the list.
void print_manual(const command *const *list);
void print_bash_completion(const command *const *list);

#endif
