/* Checks of one variant of the vector code against plain loops. They need no test library, so that
 * they also run on other processors under an emulator. */
#pragma once

typedef struct {
    /* The line of the first check that failed, or 0. */
    int (*run)(void);
} vector_checks;
