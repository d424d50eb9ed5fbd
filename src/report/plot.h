/* Plots, drawn by gnuplot as SVG. The background is transparent, and the colours suit both light
 * and dark pages. */
#ifndef REPORT_PLOT_H
#define REPORT_PLOT_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    REPORT_LINE,  /* broken where a point is NaN */
    REPORT_BAND,  /* the area between y and y_top */
    REPORT_TRAIL, /* a thin line with a dot at each point */
    REPORT_DOTS,
    /* These ignore `colour`. */
    REPORT_CONTOUR,
    REPORT_LEVEL, /* a dashed line across the panel at y[0] */
    REPORT_MARK   /* a point at x[0], y[0] with its label beside it, and not in the legend */
} report_style;

typedef struct {
    report_style style;
    size_t colour;     /* any number: the palette repeats */
    const char *label; /* for the legend, or NULL */
    size_t count;
    const double *x, *y, *y_top;
} report_series;

typedef struct {
    const char *label;
    bool is_logarithmic;
    double low, high; /* what lies outside is cut off */
} report_axis;

typedef struct {
    report_axis x;
    const report_series *series;
    size_t series_count;
} report_panel;

/* Panels stand side by side. They share the y axis, and the first one's labels make the legend. */
typedef struct {
    const char *title, *subtitle;
    int width, height; /* in pixels */
    report_axis y;
    const report_panel *panels;
    size_t panel_count;
} report_figure;

typedef enum { REPORT_PLOTTED, REPORT_NO_GNUPLOT, REPORT_PLOT_FAILED } report_plot_status;

/* Text may be any UTF-8 and appears as it is. No shell runs. A failure leaves no file at `path`. */
report_plot_status report_plot(const char *path, const report_figure *figure);

#endif
