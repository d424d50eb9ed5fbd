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
enum { LEFT = 72, RIGHT = 22, TOP = 62, BOTTOM = 54, GAP = 30, LEGEND_ROW = 22, LETTER = 8 };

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

static void write_label(FILE *script, const char *text, double x, double y, const char *font) {
    fputs("set label ", script);
    write_text(script, text);
    fprintf(script, " at screen %g, %g left font '%s' textcolor " INK "\n", x, y, font);
}

/* A mark at each power of ten, or at every few where they would crowd. */
static void write_decades(FILE *script, char name, const report_axis *axis, int most) {
    const int first = (int)ceil(log10(axis->low)), last = (int)floor(log10(axis->high));
    if (last <= first) {
        fprintf(script, "set %ctics autofreq nologscale\n", name);
        return;
    }
    fprintf(script, "set %ctics (", name);
    for (int power = first; power <= last; power += (last - first) / most + 1) {
        fputs(power > first ? ", " : "", script);
        if (power >= 3 && power < 9)
            fprintf(script, "'%g%c'", pow(10, power % 3), power < 6 ? 'k' : 'M');
        else
            fprintf(script, "'%g'", pow(10, power));
        fprintf(script, " 1e%d", power);
    }
    fputs(")\n", script);
}

static void write_axis(FILE *script, char name, const report_axis *axis, int most_marks) {
    fprintf(script, "set %crange [%.17g:%.17g]\n", name, axis->low, axis->high);
    fprintf(script, "%s logscale %c\n", axis->is_logarithmic ? "set" : "unset", name);
    if (axis->is_logarithmic)
        write_decades(script, name, axis, most_marks);
    fprintf(script, "set %clabel ", name);
    write_text(script, axis->label);
    fputs(" textcolor " INK "\n", script);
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
    write_axis(script, 'x', &panel->x, 6);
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
            "spacing 1.1 textcolor " INK "\n",
            6.0 / figure->height, rows ? rows : 1);
    return (int)rows * LEGEND_ROW;
}

static void write_figure(FILE *script, const report_figure *figure) {
    const double width = figure->width, height = figure->height;
    fprintf(script,
            "set encoding utf8\n"
            "set terminal svg size %d, %d font 'Helvetica,Arial,sans-serif,13' noenhanced rounded\n"
            "set multiplot\n"
            "set border 3 lc " INK "\n"
            "set tics nomirror out scale 0.5, 0 textcolor " INK "\n"
            "set clip two\n",
            figure->width, figure->height);
    if (figure->y.is_logarithmic)
        fputs("set grid lt 1 lw 0.8 lc " FAINT_INK "\n", script);
    write_label(script, figure->title, LEFT / width, 1 - 18 / height, ":Bold,16");
    write_label(script, figure->subtitle, LEFT / width, 1 - 40 / height, ",13");
    write_axis(script, 'y', &figure->y, 8);
    fprintf(script, "set tmargin at screen %g\nset bmargin at screen %g\n", 1 - TOP / height,
            (BOTTOM + write_legend(script, figure)) / height);

    const double pitch = (width - LEFT - RIGHT + GAP) / (double)figure->panel_count;
    for (size_t i = 0; i < figure->panel_count; i++) {
        const double left = LEFT + (double)i * pitch;
        fprintf(script, "set lmargin at screen %g\nset rmargin at screen %g\n", left / width,
                (left + pitch - GAP) / width);
        write_panel(script, &figure->panels[i]);
        fputs("unset label\nunset key\nunset ylabel\nset ytics textcolor rgb '#ff000000'\n",
              script);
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
