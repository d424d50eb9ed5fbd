#include "models/kind.h"

const mlc_kind mlc_kind_perceptron = {.component = {"perceptron", "Not built yet.", NULL},
                                      .defaults = ""};
