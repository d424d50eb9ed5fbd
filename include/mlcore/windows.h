/* Time series as rows: windows of past values, each with a later one as its target. */
#ifndef MLCORE_WINDOWS_H
#define MLCORE_WINDOWS_H

#include <mlcore/dataset.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Views `series` [steps, features] or [steps] as x [windows, length, features], with a window
 * beginning at every step that leaves room for it. The series is borrowed, not copied. Options:
 *   length=1     the steps in a window
 *   horizon=1    how many steps after a window's last its target is; none for windows without
 *                targets, the last of which forecasts past the end
 *   target=all   the feature to predict, from 0
 *   span=1       the consecutive steps to predict
 * `segments`, if not NULL, is a whole number for each step, and no window or its target crosses a
 * change in it. The dataset is then a subset of all windows: mlc_dataset_get_rows gives the step at
 * which each begins. MLC_ERROR_OPTION. MLC_ERROR_DATA: no window fits. */
MLC_API mlc_status mlc_dataset_new_windows(mlc_dataset **dataset, const mlc_array *series,
                                           const mlc_array *segments, const char *options,
                                           mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
