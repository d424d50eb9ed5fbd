/* Runs the programs as a user would, in a scratch folder, and reads what they leave. */
#include "harness.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char scratch[] = "scratch-XXXXXX";

int enter_scratch_folder(void **state) {
    (void)state;
    return !mkdtemp(scratch) || chdir(scratch) != 0;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type, (void)place;
    return remove(path);
}

int leave_scratch_folder(void **state) {
    (void)state;
    return chdir("..") != 0 || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0;
}

const char *read_text(const char *path) {
    static char text[1 << 20];
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

const char *run(int status, const char *command) {
    char line[1024];
    snprintf(line, sizeof line, "%s >printed 2>&1", command);
    const int result = system(line);
    const char *printed = read_text("printed");
    if (!WIFEXITED(result) || WEXITSTATUS(result) != status)
        fail_msg("%s did not exit with %d:\n%s", command, status, printed);
    return printed;
}

json_t *read_json(const char *path) {
    json_error_t error;
    json_t *document = json_load_file(path, 0, &error);
    if (!document)
        fail_msg("%s", error.text);
    return document;
}

bool has_gnuplot(void) {
    return system("gnuplot --version >/dev/null 2>&1") == 0;
}

double number_in(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_number(value))
        fail_msg("%s is not a number", key);
    return json_number_value(value);
}

const json_t *row_in(const json_t *document, const char *list, const char *key, const char *text) {
    const json_t *rows = json_object_get(document, list);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *value = json_string_value(json_object_get(json_array_get(rows, i), key));
        if (value && strcmp(value, text) == 0)
            return json_array_get(rows, i);
    }
    fail_msg("%s has no row with %s %s", list, key, text);
    return NULL;
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%.2000s", part, text);
}

void assert_near(double value, double expected, double tolerance) {
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%.17g is not within %g of %.17g", value, tolerance, expected);
}
