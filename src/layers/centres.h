/* The settings of the head `centres`, with which those of a kind that uses it must begin. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t clusters;
} mlc_centres_settings;
