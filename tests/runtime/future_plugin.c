// A plug-in that was built for an interface that does not exist yet.
#include "ulna/backend.h"

const ulna_plugin ulna_plugin_definition = {.version = 1000, .name = "future"};
