/* Watches an iterative fit: keeps the history, validates, stops early and calls the user back. */
#pragma once

#include "training/training.h"

typedef struct {
    const mlc_fit *fit;
    mlc_progress progress; /* the method keeps this up, but for validation_loss */
    int64_t patience, best_epoch;
    double best_loss, best_training_loss;
    void *best_values;
} mlc_monitor;

/* `auto_patience` stands in for patience=auto. */
mlc_status mlc_monitor_begin(mlc_monitor *monitor, const mlc_fit *fit, int64_t epochs,
                             int64_t auto_patience, mlc_error *error);

/* Shows the progress to the callback. These two set report->stop if the fit should end. */
void mlc_monitor_notify(mlc_monitor *monitor);
mlc_status mlc_monitor_end_epoch(mlc_monitor *monitor, mlc_error *error);

/* Keeps the progress and ends the epoch, for a method that makes one update from all rows. */
mlc_status mlc_monitor_end_iteration(mlc_monitor *monitor, double loss, mlc_error *error);

/* Brings back the best weights, if they were kept, and completes the report. */
void mlc_monitor_end(mlc_monitor *monitor);
