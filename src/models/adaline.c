#include "models/kind.h"

const mlc_kind mlc_kind_adaline = {.component = {"adaline", "Not built yet.", NULL},
                                   .defaults = ""};
