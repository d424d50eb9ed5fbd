#include "models/kind.h"

const mlc_kind mlc_kind_naive_bayes = {.component = {"naive_bayes", "Not built yet.", NULL},
                                       .defaults = ""};
