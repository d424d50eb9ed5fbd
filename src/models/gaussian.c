#include "models/kind.h"

const mlc_kind mlc_kind_gaussian = {.component = {"gaussian", "Not built yet.", NULL},
                                    .defaults = ""};
