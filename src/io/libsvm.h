/* The options of mlc_libsvm_read. */
#pragma once

#include "base/options.h"

extern const mlc_component mlc_libsvm_table;
