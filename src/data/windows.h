/* The options of mlc_dataset_new_windows. */
#pragma once

#include "base/options.h"

extern const mlc_component mlc_windows_table;
