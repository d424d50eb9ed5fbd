/* The options of mlc_model_maximize. */
#pragma once

#include "base/options.h"

extern const mlc_component mlc_maximize_table;
