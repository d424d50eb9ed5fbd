#include "models/kind.h"

const mlc_kind mlc_kind_kmeans = {.component = {"kmeans", "Not built yet.", NULL}, .defaults = ""};
