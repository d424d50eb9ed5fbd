/* Water (1) against Normal (0) Pokémon. Those numbered below 400 train, and the rest test. */
#pragma once

#include "support.h"

/* The columns, in the file's order. Total is the sum of the six stats after it. */
enum { POKEMON_TOTAL, POKEMON_HP, POKEMON_ATTACK, POKEMON_DEFENSE, POKEMON_COLUMNS = 7 };
enum { POKEMON_SPECIAL_DEFENSE = 5, POKEMON_TRAINING_ROWS = 140, POKEMON_TEST_ROWS = 70 };

typedef struct {
    mlc_dataset *train, *test;
    const double *test_labels;
} pokemon;

/* With `count` columns, `step` apart from `first`: (POKEMON_HP, 6, 1) gives the six stats, and
 * (POKEMON_DEFENSE, 2, 2) Defense and Sp. Def. Freed by `tidy`. */
pokemon read_pokemon(int first, int count, int step);

/* The test rows that a classifier gets right. */
int pokemon_right(const mlc_model *model, pokemon data);
