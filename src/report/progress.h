/* A progress bar. A terminal gets one line that is redrawn; a log gets a line for each epoch. */
#ifndef REPORT_PROGRESS_H
#define REPORT_PROGRESS_H

#include <mlcore/model.h>

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    bool is_terminal;
    double started, drawn; /* by report_now; `drawn` is 0 while no bar is on the screen */
} report_bar;

report_bar report_bar_start(FILE *stream);

/* Shows `fraction`, from 0 to 1, and `text` on a terminal. Writes nothing to a log. */
void report_bar_show(report_bar *bar, double fraction, const char *text);

/* An mlc_callback that shows a fit. `user` is a report_bar. */
int report_bar_callback(const mlc_progress *progress, void *user);

/* Each readies the terminal for other output: the first keeps the bar, the second erases it. */
void report_bar_finish(report_bar *bar);
void report_bar_erase(report_bar *bar);

#endif
