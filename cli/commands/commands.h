// The list of commands. A new one is a file in this folder and a word in main.c's table.
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "base/flags.h"

extern const command *const commands[]; // Ended by NULL.

// Fails if there is none of that name.
const command *command_named(const char *name);

void print_command_help(const command *owner);

#endif
