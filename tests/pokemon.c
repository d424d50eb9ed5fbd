/* Water against Normal Pokémon. */
#include "pokemon.h"

enum { ROWS = POKEMON_TRAINING_ROWS + POKEMON_TEST_ROWS, NUMBER = 0, TYPE = 2, STATS = 4 };

static mlc_dataset *part_of(const double *x, const double *y, int rows, int count, int step) {
    mlc_array view = mlc_matrix_f64(x, rows, count);
    view.strides[0] = POKEMON_COLUMNS;
    view.strides[1] = step;
    return dataset_of(view, mlc_vector_f64(y, rows));
}

pokemon read_pokemon(int first, int count, int step) {
    FILE *file = open_data("pokemon/Pokemon.csv");
    double *x = zeros(ROWS * POKEMON_COLUMNS, sizeof *x), *y = zeros(ROWS, sizeof *y);
    size_t rows = 0, training_rows = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *rest = line, *fields[STATS + POKEMON_COLUMNS];
        for (size_t j = 0; j < COUNT(fields); j++)
            fields[j] = strsep(&rest, ",");
        assert_non_null(rest);
        const bool is_water = strcmp(fields[TYPE], "Water") == 0;
        if (!is_water && strcmp(fields[TYPE], "Normal") != 0)
            continue;
        assert_true(rows < ROWS);
        for (size_t j = 0; j < POKEMON_COLUMNS; j++)
            x[rows * POKEMON_COLUMNS + j] = strtod(fields[STATS + j], NULL);
        y[rows++] = is_water;
        if (strtod(fields[NUMBER], NULL) < 400)
            training_rows = rows;
    }
    assert_int_equal(rows, ROWS);
    assert_int_equal(training_rows, POKEMON_TRAINING_ROWS);
    const double *test_x = x + training_rows * POKEMON_COLUMNS, *test_y = y + training_rows;
    return (pokemon){part_of(x + first, y, POKEMON_TRAINING_ROWS, count, step),
                     part_of(test_x + first, test_y, POKEMON_TEST_ROWS, count, step), test_y};
}

int pokemon_right(const mlc_model *model, pokemon data) {
    const double *labels = predictions_of(model, data.test, POKEMON_TEST_ROWS, 1);
    int right = 0;
    for (size_t i = 0; i < POKEMON_TEST_ROWS; i++)
        right += labels[i] == data.test_labels[i];
    return right;
}
