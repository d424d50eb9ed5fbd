/* What the rest of the library may know of the stand-alone optimizer. */
#pragma once

#include "base/options.h"

extern const mlc_option mlc_minimize_options[];
