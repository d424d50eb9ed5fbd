/* A progress bar. */
#include "report/progress.h"

#include "report/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_REST_OF_LINE "\033[K"

enum { BAR_WIDTH = 24, LINE_SIZE = 160 };
static const double seconds_between_redraws = 0.05;

report_bar report_bar_start(FILE *stream) {
    const char *terminal = getenv("TERM");
    const bool is_dumb = terminal && strcmp(terminal, "dumb") == 0;
    return (report_bar){stream, isatty(fileno(stream)) && !is_dumb, report_now(), 0};
}

static int terminal_width(FILE *stream) {
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static void compose(char line[LINE_SIZE], const report_bar *bar, double fraction,
                    const char *text) {
    char cells[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        cells[i] = i + 1 <= fraction * BAR_WIDTH ? '#' : '.';
    snprintf(line, LINE_SIZE, "[%s] %3.0f%% %5.1f s  %.100s", cells, floor(100 * fraction),
             report_now() - bar->started, text);
}

void report_bar_show(report_bar *bar, double fraction, const char *text) {
    if (!bar->is_terminal || (fraction < 1 && report_now() - bar->drawn < seconds_between_redraws))
        return;
    char line[LINE_SIZE];
    compose(line, bar, fraction, text);
    /* A line that wrapped could not be redrawn. */
    fprintf(bar->stream, "\r%.*s" ERASE_REST_OF_LINE, terminal_width(bar->stream) - 1, line);
    fflush(bar->stream);
    bar->drawn = report_now();
}

int report_bar_callback(const mlc_progress *progress, void *user) {
    report_bar *bar = user;
    const double epochs_done =
        (double)(progress->epoch - 1) + (double)progress->rows_done / (double)progress->rows;
    const double fraction = epochs_done / (double)progress->epochs;
    char text[LINE_SIZE], line[LINE_SIZE];
    snprintf(text, sizeof text, "epoch %lld/%lld  loss %.4f", (long long)progress->epoch,
             (long long)progress->epochs, progress->loss);
    report_bar_show(bar, fraction, text);
    if (!bar->is_terminal && progress->rows_done == progress->rows) {
        compose(line, bar, fraction, text);
        fprintf(bar->stream, "%s\n", line);
        fflush(bar->stream);
    }
    return 0;
}

static void leave(report_bar *bar, const char *ending) {
    if (bar->drawn > 0) {
        fputs(ending, bar->stream);
        fflush(bar->stream);
    }
    bar->drawn = 0;
}

void report_bar_finish(report_bar *bar) {
    leave(bar, "\n");
}

void report_bar_erase(report_bar *bar) {
    leave(bar, "\r" ERASE_REST_OF_LINE);
}
