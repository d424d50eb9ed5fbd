/* The radix sort, against qsort. */
#include "base/sort.h"
#include "support.h"

typedef struct {
    double value, place;
} item;

static int by_value_then_place(const void *first, const void *second) {
    const item *a = first, *b = second;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value)
                                : (a->place > b->place) - (a->place < b->place);
}

static double draw(int spread, size_t i) {
    switch (spread) {
    case 0:
        return normal();
    case 1:
        return (double)between(0, 3) - 1;
    case 2:
        return ldexp(normal(), (int)between(0, 2000) - 1000);
    case 3:
        return i % 50 ? 1 + 0x1p-52 * (double)between(0, 9999) : copysign(INFINITY, normal());
    default:
        return -(double)i;
    }
}

TEST(any_spread_is_sorted_stably) {
    static const size_t counts[] = {0, 1, 2, 24, 25, 26, 300, 20000};
    seed_random(1);
    for (int spread = 0; spread < 5; spread++)
        for (size_t c = 0; c < COUNT(counts); c++) {
            const size_t count = counts[c];
            item *wanted = zeros(count + 1, sizeof *wanted);
            double *values = zeros(5 * count + 1, sizeof *values), *alone = values + count;
            double *places = alone + count, *scratch = places + count;
            for (size_t i = 0; i < count; i++) {
                values[i] = alone[i] = draw(spread, i);
                wanted[i] = (item){values[i], places[i] = (double)i};
            }
            qsort(wanted, count, sizeof *wanted, by_value_then_place);
            mlc_sort(values, places, count, scratch);
            mlc_sort(alone, NULL, count, scratch);
            for (size_t i = 0; i < count; i++)
                assert_true(values[i] == wanted[i].value && alone[i] == wanted[i].value &&
                            places[i] == wanted[i].place);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {TIDY(any_spread_is_sorted_stably)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
