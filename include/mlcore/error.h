/* How calls fail, and the words with which a search ends. */
#ifndef MLCORE_ERROR_H
#define MLCORE_ERROR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define MLC_API __attribute__((visibility("default")))
#else
#define MLC_API
#endif

/* Any call that takes an mlc_error may return MLC_ERROR_ARGUMENT or MLC_ERROR_MEMORY. The others
 * are named by the calls that return them. */
typedef enum mlc_status {
    MLC_OK = 0,
    MLC_ERROR_ARGUMENT = 1, /* a null pointer, or an array of the wrong shape or type */
    MLC_ERROR_OPTION = 2,   /* an unknown name, a value out of range, an option without effect */
    MLC_ERROR_DATA = 3,     /* values that cannot be used: NaN, no rows, a single class */
    MLC_ERROR_STATE = 4,    /* a call out of order, such as predicting before fitting */
    MLC_ERROR_MEMORY = 5,   /* out of memory, or a size that overflows */
    MLC_ERROR_DIVERGED = 6, /* the loss or the gradient left the finite numbers */
    MLC_ERROR_FILE = 7      /* a file that cannot be read, or is not what it should be */
} mlc_status;

/* Filled by a call that fails, and left alone by one that succeeds. Always optional: pass NULL to
 * get the status alone. The layout is frozen. */
typedef struct mlc_error {
    int32_t status;    /* the mlc_status that the call returned */
    char message[508]; /* one sentence naming the cause and the place; rows count from 0 */
} mlc_error;

/* Why a fit or a minimisation ended. */
typedef enum mlc_stop {
    MLC_STOP_NONE = 0,          /* nothing has run yet, or it is still running */
    MLC_STOP_CONVERGED = 1,     /* the tolerance was met, or no step can improve any more */
    MLC_STOP_OUT_OF_EPOCHS = 2, /* `epochs` or `iterations` ran out */
    MLC_STOP_EARLY = 3,         /* the validation loss stopped improving */
    MLC_STOP_CANCELLED = 4,     /* a callback asked for it */
    MLC_STOP_DIVERGED = 5       /* the call returned MLC_ERROR_DIVERGED */
} mlc_stop;

/* "converged", "out_of_epochs", "early_stop", "cancelled", "diverged" or "none". Static text. */
MLC_API const char *mlc_stop_name(mlc_stop stop);

#ifdef __cplusplus
}
#endif

#endif
