/* Plots: writes a figure as a gnuplot script, and runs that. */
#include "report/plot.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#endif

/* Middle tones, which stand out from white and from black. */
#define INK "rgb '#768390'"
#define FAINT_INK "rgb '#d0768390'"
#define CONTOUR_INK "rgb '#90768390'"
static const char *const palette[] = {"#3b82f6", "#10a981", "#e69500", "#e5487f",
                                      "#9b6bf2", "#14b0cf", "#8aa31b", "#b5764f"};

/* In pixels. */
enum { RIGHT = 22, TOP = 62, BOTTOM = 58, GAP = 26, LEGEND_ROW = 22, LETTER = 8 };

/* Within double quotes gnuplot runs `commands` and reads escapes, so those characters, and the @ of
 * its macros, go as octal codes. */
static void write_text(FILE *script, const char *text) {
    fputc('"', script);
    for (; text && *text; text++) {
        const unsigned char letter = (unsigned char)*text;
        if (letter == '"')
            fputs("\\\"", script);
        else if (strchr("\\`@", letter))
            fprintf(script, "\\%o", letter);
        else
            fputc(iscntrl(letter) ? ' ' : letter, script);
    }
    fputc('"', script);
}

/* `x` and `y` are fractions of the figure. */
static void write_label(FILE *script, const char *text, double x, double y, const char *style) {
    fputs("set label ", script);
    write_text(script, text);
    fprintf(script, " at screen %g, %g %s textcolor " INK "\n", x, y, style);
}

static void write_mark(FILE *script, char name, double value, bool is_numbered) {
    char number[32] = "";
    if (is_numbered && value >= 1e3 && value < 1e9)
        snprintf(number, sizeof number, value < 1e6 ? "%gk" : "%gM",
                 value / (value < 1e6 ? 1e3 : 1e6));
    else if (is_numbered)
        snprintf(number, sizeof number, "%g", value);
    fprintf(script, "set %ctics add ('%s' %g)\n", name, number, value);
}

/* Marks powers of ten: every few on a long axis, and with steps between them on a short one. */
static void write_logarithmic_marks(FILE *script, char name, const report_axis *axis,
                                    bool is_numbered) {
    static const struct {
        double multiple, most_decades;
    } steps[] = {{1, INFINITY}, {1.5, 0.9}, {2, 2.5}, {3, 0.9}, {5, 2.5}, {7, 0.9}};
    /* Numbers that stand side by side need more room. */
    const double decades = log10(axis->high / axis->low) * (name == 'x' ? 1.45 : 1);
    const int stride = (int)ceil(decades / 8);
    fprintf(script, "set %ctics ()\n", name);
    for (int power = (int)floor(log10(axis->low)); power <= log10(axis->high); power++)
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (power % stride == 0 && decades <= steps[i].most_decades)
                write_mark(script, name, steps[i].multiple * pow(10, power), is_numbered);
}

static void write_axis(FILE *script, char name, const report_axis *axis, bool is_numbered) {
    fprintf(script, "set %crange [%.17g:%.17g]\n", name, axis->low, axis->high);
    fprintf(script, "%s logscale %c\n", axis->is_logarithmic ? "set" : "unset", name);
    if (axis->is_logarithmic)
        write_logarithmic_marks(script, name, axis, is_numbered);
    else
        fprintf(script, "set %ctics autofreq format '%s'\n", name, is_numbered ? "%g" : "");
}

static bool is_in_legend(const report_series *series) {
    return series->label && series->style != REPORT_MARK;
}

static void write_style(FILE *script, const report_series *series) {
    const char *colour = palette[series->colour % (sizeof palette / sizeof *palette)];
    switch (series->style) {
    case REPORT_LINE:
        fprintf(script, "lines lw 2.2 lc rgb '%s'", colour);
        break;
    case REPORT_BAND:
        fprintf(script, "filledcurves fill transparent solid 0.18 noborder lc rgb '%s'", colour);
        break;
    case REPORT_TRAIL:
        fprintf(script, "linespoints lw 1.5 pt 7 ps 0.35 lc rgb '%s'", colour);
        break;
    case REPORT_DOTS:
        fprintf(script, "points pt 7 ps 0.5 lc rgb '%s'", colour);
        break;
    case REPORT_CONTOUR:
        fputs("lines lw 0.9 lc " CONTOUR_INK, script);
        break;
    case REPORT_LEVEL:
        fputs("lines lw 1.2 dashtype (5, 5) lc " INK, script);
        break;
    case REPORT_MARK:
        fputs("points pt 6 ps 1.2 lw 2 lc " INK, script);
        break;
    }
}

static void write_points(FILE *script, const report_series *series, const report_axis *x) {
    if (series->style == REPORT_LEVEL) {
        fprintf(script, "%.9g %.9g\n%.9g %.9g\n", x->low, *series->y, x->high, *series->y);
    } else {
        for (size_t i = 0; i < series->count; i++)
            fprintf(script, "%.9g %.9g %.9g\n", series->x[i], series->y[i],
                    series->y_top ? series->y_top[i] : 0);
    }
    fputs("e\n", script);
}

static void write_panel(FILE *script, const report_panel *panel) {
    const report_series *const end = panel->series + panel->series_count;
    write_axis(script, 'x', &panel->x, true);
    for (const report_series *series = panel->series; series < end; series++) {
        if (series->style != REPORT_MARK)
            continue;
        fputs("set label ", script);
        write_text(script, series->label);
        fprintf(script, " at %.9g, %.9g left offset 1, -0.7 front textcolor " INK "\n", *series->x,
                *series->y);
    }
    for (const report_series *series = panel->series; series < end; series++) {
        fprintf(script, "%s '-' using 1:2%s with ", series == panel->series ? "plot" : ",",
                series->style == REPORT_BAND ? ":3" : "");
        write_style(script, series);
        fputs(" title ", script);
        write_text(script, is_in_legend(series) ? series->label : NULL);
    }
    fputc('\n', script);
    for (const report_series *series = panel->series; series < end; series++)
        write_points(script, series, &panel->x);
}

/* Sets the legend along the foot of the figure, and returns its height in pixels. */
static int write_legend(FILE *script, const report_figure *figure) {
    const report_panel *panel = figure->panels;
    size_t entries = 0, longest = 0;
    for (size_t i = 0; i < panel->series_count; i++) {
        if (!is_in_legend(&panel->series[i]))
            continue;
        entries++;
        if (strlen(panel->series[i].label) > longest)
            longest = strlen(panel->series[i].label);
    }
    const size_t across = (size_t)figure->width / ((longest + 5) * LETTER);
    const size_t rows = across ? (entries + across - 1) / across : entries;
    fprintf(script,
            "set key at screen 0.5, %g center bottom vertical maxrows %zu Left reverse samplen 2 "
            "width -2 spacing 1.1 textcolor " INK "\n",
            6.0 / figure->height, rows ? rows : 1);
    return (int)rows * LEGEND_ROW;
}

static void write_figure(FILE *script, const report_figure *figure) {
    const double width = figure->width, height = figure->height;
    const double margin = figure->y.is_logarithmic ? 78 : 56; /* on the left, for the numbers */
    fprintf(script,
            "set encoding utf8\n"
            "set terminal svg size %d, %d font 'sans-serif,13' noenhanced rounded\n"
            "set multiplot\n"
            "set border 3 lc " INK "\n"
            "set tics nomirror out scale 0.5, 0 textcolor " INK "\n"
            "set xtics offset 0, 0.4\n"
            "set ytics offset 0.5, 0\n"
            "set clip two\n",
            figure->width, figure->height);
    if (figure->y.is_logarithmic)
        fputs("set grid lt 1 lw 0.8 lc " FAINT_INK "\n", script);
    const double top = 1 - TOP / height, bottom = (BOTTOM + write_legend(script, figure)) / height;
    fprintf(script, "set tmargin at screen %g\nset bmargin at screen %g\n", top, bottom);
    write_label(script, figure->title, margin / width, 1 - 18 / height, "font 'sans-serif,17'");
    write_label(script, figure->subtitle, margin / width, 1 - 40 / height, "");
    write_label(script, figure->y.label, 12 / width, (top + bottom) / 2, "center rotate by 90");

    const double pitch = (width - margin - RIGHT + GAP) / (double)figure->panel_count;
    for (size_t i = 0; i < figure->panel_count; i++) {
        const double left = margin + (double)i * pitch;
        fprintf(script, "set lmargin at screen %g\nset rmargin at screen %g\n", left / width,
                (left + pitch - GAP) / width);
        write_axis(script, 'y', &figure->y, i == 0);
        write_label(script, figure->panels[i].x.label, (left + (pitch - GAP) / 2) / width,
                    bottom - 38 / height, "center");
        write_panel(script, &figure->panels[i]);
        fputs("unset label\nunset key\n", script);
    }
    fputs("unset multiplot\n", script);
}

/* The script is its input and the picture its output, so it never sees a file's name. */
static report_plot_status run_gnuplot(FILE *script, FILE *picture) {
    char *const arguments[] = {"gnuplot", "--default-settings", NULL};
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return REPORT_PLOT_FAILED;
    posix_spawn_file_actions_adddup2(&actions, fileno(script), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(picture), STDOUT_FILENO);
    pid_t child = 0;
    const int fault = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (fault)
        return fault == ENOENT ? REPORT_NO_GNUPLOT : REPORT_PLOT_FAILED;
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0 ? REPORT_PLOTTED : REPORT_PLOT_FAILED;
}

report_plot_status report_plot(const char *path, const report_figure *figure) {
    report_plot_status status = REPORT_PLOT_FAILED;
    FILE *script = tmpfile(), *picture = fopen(path, "w");
    if (script && picture) {
        write_figure(script, figure);
        if (fseek(script, 0, SEEK_SET) == 0)
            status = run_gnuplot(script, picture);
    }
    if (script)
        fclose(script);
    if (picture)
        fclose(picture);
    if (picture && status != REPORT_PLOTTED)
        remove(path);
    return status;
}
