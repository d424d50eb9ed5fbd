/* The linear model's direct solver, against certified values, closed forms and the conditions of
 * optimality. */
#include "support.h"

/* A problem and, once solved, its answer. */
typedef struct {
    int rows, columns, targets;
    double *x, *y, *row_weights; /* the last is NULL for all ones */
    double l2;
    bool no_intercept;
    int threads;

    double *w, *b; /* [columns][targets] and [targets] */
    double rank, condition, loss;
} problem;

#define X(p, row, column) (p).x[(size_t)(row) * (size_t)(p).columns + (size_t)(column)]
#define Y(p, row, target) (p).y[(size_t)(row) * (size_t)(p).targets + (size_t)(target)]
#define W(p, column, target) (p).w[(size_t)(column) * (size_t)(p).targets + (size_t)(target)]

#define relatively_near(got, wanted, tolerance)                                                    \
    near(got, wanted, fabs((double)(wanted)) * (tolerance))

static double *matrix(int rows, int columns) {
    return zeros((size_t)rows * (size_t)columns, sizeof(double));
}

static problem new_problem(int rows, int columns, int targets) {
    return (problem){.rows = rows,
                     .columns = columns,
                     .targets = targets,
                     .x = matrix(rows, columns),
                     .y = matrix(rows, targets),
                     .threads = 2};
}

/* Uniform on [-1, 1). */
static double draw(void) {
    return 2 * uniform() - 1;
}

static problem random_problem(int rows, int columns, int targets, uint64_t seed) {
    problem p = new_problem(rows, columns, targets);
    seed_random(seed);
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++)
            X(p, i, j) = draw() + 0.25;
        for (int t = 0; t < targets; t++)
            Y(p, i, t) = 2 * X(p, i, t % columns) + draw() + t;
    }
    return p;
}

static void weigh_randomly(problem *p) {
    p->row_weights = matrix(p->rows, 1);
    for (int i = 0; i < p->rows; i++)
        p->row_weights[i] = exp(2 * draw());
}

static mlc_model *model_for(const problem *p) {
    char options[128];
    (void)snprintf(options, sizeof options, "l2=%.17g intercept=%s threads=%d", p->l2,
                   p->no_intercept ? "false" : "true", p->threads);
    return model_of("linear", options, NULL);
}

static mlc_dataset *data_for(const problem *p) {
    mlc_dataset *data = dataset_of(mlc_matrix_f64(p->x, p->rows, p->columns),
                                   mlc_matrix_f64(p->y, p->rows, p->targets));
    const mlc_array row_weights = mlc_vector_f64(p->row_weights, p->rows);
    ok(mlc_dataset_set_weights(data, p->row_weights ? &row_weights : NULL, &fault));
    return data;
}

static mlc_model *solve(problem *p) {
    mlc_model *model = model_for(p);
    ok(mlc_model_fit(model, data_for(p), NULL, &fault));
    p->w = tensor_of(model, "weights");
    p->b = p->no_intercept ? matrix(1, p->targets) : tensor_of(model, "intercept");
    p->rank = mlc_model_report_number(model, "rank");
    p->condition = mlc_model_report_number(model, "condition");
    p->loss = mlc_model_report_number(model, "loss");
    return model;
}

/* ---- Independent answers ---- */

static long double weight_of(const problem *p, int row) {
    return p->row_weights ? p->row_weights[row] : 1;
}

/* The objective's gradient vanishes, beside the sizes of the terms that make it up, and the
 * reported loss is the objective. */
static void assert_optimal(const problem *p, double tolerance) {
    long double objective = 0, slack = 0, total_weight = 0;
    long double *r = zeros(2 * (size_t)p->rows, sizeof *r), *terms = r + p->rows;
    for (int t = 0; t < p->targets; t++) {
        for (int i = 0; i < p->rows; i++) {
            r[i] = (long double)Y(*p, i, t) - p->b[t];
            terms[i] = fabs(Y(*p, i, t)) + fabs(p->b[t]);
            for (int j = 0; j < p->columns; j++) {
                r[i] -= (long double)X(*p, i, j) * W(*p, j, t);
                terms[i] += fabs(X(*p, i, j) * W(*p, j, t));
            }
            objective += weight_of(p, i) * r[i] * r[i];
            slack += weight_of(p, i) * powl(tolerance * terms[i], 2);
            total_weight += t == 0 ? weight_of(p, i) : 0;
        }
        for (int j = p->no_intercept ? 0 : -1; j < p->columns; j++) {
            long double gradient = j < 0 ? 0 : (long double)p->l2 * W(*p, j, t), size = 0;
            objective += j < 0 ? 0 : gradient * W(*p, j, t);
            for (int i = 0; i < p->rows; i++) {
                const long double x = weight_of(p, i) * (j < 0 ? 1 : X(*p, i, j));
                gradient -= x * r[i];
                size += fabsl(x) * terms[i];
            }
            assert_true(fabsl(gradient) <= tolerance * size);
        }
    }
    near((double)(2 * total_weight * p->loss), (double)objective,
         (double)(1e-9 * objective + slack));
}

/* The first target's weights lie in the span of the centred rows, so no shorter ones fit as well.
 * The span comes from Gram-Schmidt, done twice. Its dimension is the rank. */
static void assert_shortest(const problem *p) {
    const size_t n = (size_t)p->columns;
    long double *units = zeros(((size_t)p->rows + 1) * n, sizeof *units);
    size_t rank = 0;
    for (int i = 0; i <= p->rows; i++) {
        long double *v = units + rank * n, before = 0, after = 0;
        for (size_t j = 0; j < n; j++) {
            v[j] = i == p->rows ? W(*p, j, 0) : X(*p, i, j) - (p->no_intercept ? 0 : X(*p, 0, j));
            before += v[j] * v[j];
        }
        for (size_t k = 0; k < 2 * rank; k++) {
            const long double *unit = units + k % rank * n;
            long double along = 0;
            for (size_t j = 0; j < n; j++)
                along += unit[j] * v[j];
            for (size_t j = 0; j < n; j++)
                v[j] -= along * unit[j];
        }
        for (size_t j = 0; j < n; j++)
            after += v[j] * v[j];
        if (after > 1e-22 * before) {
            assert_true(i < p->rows);
            for (size_t j = 0; j < n; j++)
                v[j] /= sqrtl(after);
            rank++;
        }
    }
    near(p->rank, (double)rank, 0);
}

/* ---- Published results ---- */

/* Reads the numbers at the start of `text`, and returns how many. */
static int read_numbers(const char *text, double *numbers, int most) {
    int count = 0;
    for (char *end; count < most; count++, text = end) {
        numbers[count] = strtod(text, &end);
        if (end == text)
            break;
    }
    return count;
}

typedef struct {
    const char *name;
    int rows, columns;
    bool powers, no_intercept;
    double digits, error_digits; /* of the coefficients, and of their standard errors */
} nist_file;

/* got[] and certified[] begin with the intercept. A certified 0 is measured beside 1. */
static void check_digits(const nist_file *set, const double *got, const double *certified,
                         double digits) {
    double worst = 0;
    for (int j = 0; j <= set->columns; j++)
        worst = fmax(worst, certified[j] == 0 ? fabs(got[j]) : fabs(got[j] / certified[j] - 1));
    if (!(-log10(worst) >= digits))
        fail_msg("%s has %.1f correct digits, not %.1f", set->name, -log10(worst), digits);
}

static void check_nist(const nist_file *set) {
    enum { MOST = 11, CERTIFIED_LINE = 31, DATA_LINE = 61 };
    FILE *file = open_data(set->name);
    problem p = new_problem(set->rows, set->columns, 1);
    p.no_intercept = set->no_intercept;
    double certified[MOST] = {0}, errors[MOST] = {0}, numbers[MOST] = {0};
    char line[256];
    int row = 0;
    for (int number = 1; fgets(line, sizeof line, file) && row < p.rows; number++) {
        const char *start = line + strspn(line, " ");
        if (number >= DATA_LINE && read_numbers(line, numbers, MOST) > 1) {
            p.y[row] = numbers[0];
            for (int j = 0; j < p.columns; j++)
                X(p, row, j) = set->powers ? pow(numbers[1], j + 1) : numbers[j + 1];
            row++;
        } else if (number >= CERTIFIED_LINE && *start == 'B' &&
                   read_numbers(start + 1, numbers, 3) == 3) {
            certified[(int)numbers[0]] = numbers[1];
            errors[(int)numbers[0]] = numbers[2];
        }
    }
    assert_int_equal(row, p.rows);

    const mlc_dataset *data = data_for(&p);
    const mlc_dataset *forms[] = {
        data,
        stream_of(data, 1),
        stream_of(data, 7),
        stream_of(data, 100),
        sparse_of(p.x, (size_t)p.rows, (size_t)p.columns, mlc_vector_f64(p.y, p.rows)),
        NULL};
    const mlc_array intercept = mlc_vector_f64(numbers, 1);
    const mlc_array weights = mlc_matrix_f64(numbers + 1, p.columns, 1);
    for (size_t i = 0; forms[i]; i++) {
        mlc_model *model = model_for(&p);
        ok(mlc_model_fit(model, forms[i], NULL, &fault));
        near(mlc_model_report_number(model, "rank"), p.columns, 0);
        ok(mlc_model_coefficients(model, &weights, &intercept, &fault));
        check_digits(set, numbers, certified, set->digits);
        ok(mlc_model_standard_errors(model, &weights, &intercept, &fault));
        check_digits(set, numbers, errors, set->error_digits);
    }
}

TEST(reaches_the_certified_digits_of_nist) {
    static const nist_file sets[] = {{"nist-strd/Norris.dat", 36, 1, true, false, 13, 13},
                                     {"nist-strd/Pontius.dat", 40, 2, true, false, 12.5, 13},
                                     {"nist-strd/NoInt1.dat", 11, 1, true, true, 14, 14},
                                     {"nist-strd/NoInt2.dat", 3, 1, true, true, 14, 14},
                                     {"nist-strd/Filip.dat", 82, 10, true, false, 7, 6.5},
                                     {"nist-strd/Longley.dat", 16, 6, false, false, 13.5, 11},
                                     {"nist-strd/Wampler1.dat", 21, 5, true, false, 14, 12},
                                     {"nist-strd/Wampler2.dat", 21, 5, true, false, 12, 12},
                                     {"nist-strd/Wampler3.dat", 21, 5, true, false, 14, 9},
                                     {"nist-strd/Wampler4.dat", 21, 5, true, false, 14, 9},
                                     {"nist-strd/Wampler5.dat", 21, 5, true, false, 14, 9}};
    for (size_t i = 0; i < COUNT(sets); i++)
        check_nist(&sets[i]);
}

/* `wanted` is NumPy's answer, intercept first, to 11 digits or more. */
static void check_exercise(const char *name, int rows, int columns, const double *wanted) {
    const double *numbers = read_data(name, (size_t)rows * ((size_t)columns + 1));
    problem p = new_problem(rows, columns, 1);
    for (int i = 0; i < rows; i++, numbers += columns + 1) {
        memcpy(&X(p, i, 0), numbers, (size_t)columns * sizeof *numbers);
        p.y[i] = numbers[columns];
    }
    solve(&p);
    for (int j = 0; j <= columns; j++)
        relatively_near(j ? p.w[j - 1] : p.b[0], wanted[j], 5e-11);
}

TEST(reproduces_the_exercises_of_ng) {
    check_exercise("ng-exercises/ex1data1.txt", 97, 1, (double[]){-3.8957808783, 1.1930336442});
    check_exercise("ng-exercises/ex1data2.txt", 47, 2,
                   (double[]){89597.9095428, 139.210674018, -8738.01911233});
}

/* ---- Closed forms ---- */

/* `wanted` has the intercept first. */
static void check_small(int rows, int columns, const double *x, const double *y,
                        const double *wanted, int rank) {
    problem p = new_problem(rows, columns, 1);
    memcpy(p.x, x, (size_t)(rows * columns) * sizeof *x);
    memcpy(p.y, y, (size_t)rows * sizeof *y);
    solve(&p);
    for (int j = 0; j <= columns; j++)
        near(j ? p.w[j - 1] : p.b[0], wanted[j], 1e-14);
    near(p.rank, rank, 0);
    assert_true(isinf(p.condition));
}

TEST(equal_columns_share_their_weight) {
    check_small(3, 2, (double[]){1, 1, 2, 2, 3, 3}, (double[]){2, 4, 6}, (double[]){0, 1, 1}, 1);
}

TEST(weights_are_smallest_in_the_users_units) {
    check_small(3, 2, (double[]){1, 2, 2, 4, 3, 6}, (double[]){5, 10, 15}, (double[]){0, 1, 2}, 1);
}

TEST(too_few_rows_give_the_smallest_weights) {
    check_small(2, 3, (double[]){1, 0, 0, 0, 1, 0}, (double[]){1, 3}, (double[]){2, -1, 1, 0}, 1);
    check_small(1, 2, (double[]){3, 4}, (double[]){7}, (double[]){7, 0, 0}, 0);
}

TEST(constant_columns_get_no_weight) {
    check_small(3, 2, (double[]){0.1, 1, 0.1, 2, 0.1, 4}, (double[]){3, 5, 9}, (double[]){1, 0, 2},
                1);
    check_small(3, 1, (double[]){0.1, 0.1, 0.1}, (double[]){3, 6, 9}, (double[]){6, 0}, 0);
    /* One that varies by a rounding error alone. */
    check_small(3, 2, (double[]){0.3, 1, 0.30000000000000004, 2, 0.3, 4}, (double[]){3, 5, 9},
                (double[]){1, 0, 2}, 1);
}

TEST(a_million_float32_rows_keep_a_faint_column) {
    enum { ROWS = 1000000 };
    float *x = zeros(3 * ROWS, sizeof *x), *y = x + 2 * ROWS;
    seed_random(1);
    for (size_t i = 0; i < ROWS; i++) {
        x[2 * i] = (float)draw();
        x[2 * i + 1] = (float)(0.001 * draw());
        y[i] = x[2 * i] + 1000 * x[2 * i + 1];
    }
    mlc_model *model = model_of("linear", NULL, NULL);
    const mlc_dataset *data = dataset_of(mlc_matrix_f32(x, ROWS, 2), mlc_vector_f32(y, ROWS));
    ok(mlc_model_fit(model, data, NULL, &fault));
    all_near(tensor_of(model, "weights"), ((double[]){1, 1000}), 2, 1e-6);
}

/* Two columns with correlation c have singular values sqrt(1 + c) and sqrt(1 - c). */
TEST(reports_the_condition_of_the_scaled_columns) {
    problem p = random_problem(4, 2, 1, 2);
    const double tilt = 1e-3, c = 1 / sqrt(1 + tilt * tilt);
    for (int i = 0; i < 4; i++) {
        X(p, i, 0) = 5 + (i < 2 ? 1 : -1);
        X(p, i, 1) = 1e9 * (X(p, i, 0) + (i % 2 ? tilt : -tilt));
    }
    solve(&p);
    relatively_near(p.condition, sqrt((1 + c) / (1 - c)), 0.01);
}

/* ---- Properties ---- */

/* Shapes on both sides of each choice of method: tall and wide, refined or not, one thread or
 * several, strips or dsyrk, one group of targets or two. */
static const struct {
    int rows, columns, targets;
} shapes[] = {{2, 1, 1},     {9, 8, 2},     {9, 9, 1},     {100, 5, 1}, {50, 3, 70},
              {1000, 37, 3}, {9001, 23, 2}, {700, 530, 1}, {7, 20, 3},  {61, 2300, 2}};

static problem shaped_problem(size_t shape) {
    return random_problem(shapes[shape].rows, shapes[shape].columns, shapes[shape].targets, shape);
}

TEST(is_optimal_with_ridge_weights_and_many_targets) {
    for (size_t shape = 0; shape < COUNT(shapes); shape++)
        for (unsigned variant = 0; variant < 8; variant++) {
            problem p = shaped_problem(shape);
            p.l2 = variant & 1 ? 2.5 : 0;
            p.no_intercept = variant & 2;
            p.threads = 1 + (int)(variant % 3);
            if (variant & 4)
                weigh_randomly(&p);
            solve(&p);
            assert_optimal(&p, 1e-13);
            if (p.l2 == 0 && p.rows < 100)
                assert_shortest(&p);
        }
}

TEST(is_shortest_when_columns_and_rows_repeat) {
    static const int sizes[][2] = {{30, 8}, {3000, 20}, {12, 40}};
    for (size_t size = 0; size < 3; size++)
        for (unsigned variant = 0; variant < 8; variant++) {
            problem p = random_problem(sizes[size][0], sizes[size][1], 2, variant);
            for (int i = 0; i < p.rows; i++) {
                X(p, i, 2) = X(p, i, 0) - 3 * X(p, i, 5);
                X(p, i, 7) = 100 * X(p, i, 1);
                X(p, i, 4) = 0;
            }
            memcpy(&X(p, 3, 0), &X(p, 1, 0), (size_t)p.columns * sizeof(double));
            p.l2 = variant & 1 ? 1e-12 : 0;
            p.no_intercept = variant & 2;
            if (variant & 4)
                weigh_randomly(&p);
            solve(&p);
            assert_optimal(&p, 1e-13);
            if (p.l2 == 0)
                assert_shortest(&p);
        }
}

/* The shortest weights are the levels' effects less their mean. */
TEST(sees_that_one_hot_columns_sum_to_the_intercept) {
    problem p = new_problem(200000, 3, 1);
    for (int i = 0; i < p.rows; i++) {
        X(p, i, i % 7 % 3) = 1;
        p.y[i] = 10 + 3 * (i % 7 % 3);
    }
    solve(&p);
    near(p.rank, 2, 0);
    near(p.b[0], 13, 1e-12);
    for (int j = 0; j < 3; j++)
        near(p.w[j], 3 * (j - 1), 1e-12);
}

/* High powers fade into dependence with no gap to mark the rank. A fit with them must be no worse
 * than one with the first few alone. */
TEST(powers_beyond_the_rank_do_not_spoil_the_fit) {
    for (int rows = 35; rows <= 3500; rows *= 100) {
        problem fits[] = {new_problem(rows, 8, 1), new_problem(rows, 40, 1)};
        long double squares[2] = {0};
        for (int k = 0; k < 2; k++) {
            problem p = fits[k];
            seed_random(8);
            for (int i = 0; i < rows; i++) {
                const double x = (draw() + 1) / 2;
                for (int j = 0; j < p.columns; j++)
                    X(p, i, j) = pow(x, j + 1);
                p.y[i] = sin(9 * x) + draw() / 100;
            }
            solve(&p);
            for (int i = 0; i < rows; i++) {
                long double r = (long double)p.y[i] - p.b[0];
                for (int j = 0; j < p.columns; j++)
                    r -= (long double)X(p, i, j) * p.w[j];
                squares[k] += r * r;
            }
            relatively_near(2 * rows * p.loss, (double)squares[k], 0.01);
        }
        assert_true(squares[1] < squares[0]);
    }
}

TEST(weight_two_repeats_a_row_and_zero_removes_it) {
    for (int columns = 4; columns <= 40; columns += 36) {
        problem weighted = random_problem(20, columns, 1, 3);
        problem repeated = random_problem(20, columns, 1, 3);
        weighted.row_weights = matrix(20, 1);
        for (int i = 0; i < 20; i++)
            weighted.row_weights[i] = i == 5 ? 2 : i != 11;
        X(weighted, 11, 0) = 1e300;
        memcpy(&X(repeated, 11, 0), &X(repeated, 5, 0), (size_t)columns * sizeof(double));
        repeated.y[11] = repeated.y[5];
        weighted.l2 = repeated.l2 = 0.5;
        solve(&weighted);
        solve(&repeated);
        for (int j = 0; j < columns; j++)
            near(weighted.w[j], repeated.w[j], 1e-14);
        relatively_near(weighted.loss, repeated.loss, 1e-13);
    }
}

TEST(units_change_nothing_but_the_weights_units) {
    static const double units[] = {1e-200, 1, 1e200, 1e-9, 3e150};
    problem plain = random_problem(800, 5, 1, 4), scaled = random_problem(800, 5, 1, 4);
    scaled.row_weights = matrix(800, 1);
    for (int i = 0; i < 800; i++) {
        for (int j = 0; j < 5; j++)
            X(scaled, i, j) *= units[j];
        scaled.y[i] *= 1e-50;
        scaled.row_weights[i] = 1e250;
    }
    solve(&plain);
    solve(&scaled);
    for (int j = 0; j < 5; j++)
        near(scaled.w[j] * units[j] * 1e50, plain.w[j], 1e-14);
    near(scaled.rank, 5, 0);
    relatively_near(scaled.condition, plain.condition, 1e-9);
}

/* Columns a u, 2 a u share the weight of a as 1/5 and 2/5 of it, over u. */
TEST(dependent_columns_of_far_apart_units_do_not_mix) {
    static const double units[] = {1e-80, 1, 1e80};
    for (int rows = 4; rows <= 40; rows += 36) {
        problem p = new_problem(rows, 6, 1);
        seed_random(5);
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < 3; j++) {
                const double a = draw();
                X(p, i, j) = a * units[j];
                X(p, i, j + 3) = 2 * a * units[j];
                p.y[i] += 5 * a;
            }
        solve(&p);
        near(p.rank, 3, 0);
        for (int j = 0; j < 6; j++)
            relatively_near(p.w[j] * units[j % 3], j < 3 ? 1 : 2, 1e-12);
    }
}

TEST(large_offsets_cost_no_digits) {
    problem p = new_problem(60000, 2, 1);
    for (int i = 0; i < p.rows; i++) {
        X(p, i, 0) = 1e12 + i % 11;
        X(p, i, 1) = -1e9 + i % 7;
        p.y[i] = 3 * X(p, i, 0) - 2 * X(p, i, 1) + 1;
    }
    solve(&p);
    relatively_near(p.w[0], 3, 1e-15);
    relatively_near(p.w[1], -2, 1e-15);
    relatively_near(p.b[0], 1, 1e-9);
}

TEST(rounding_at_an_offset_is_not_taken_for_rank) {
    for (int power = 3; power <= 12; power += 3) {
        const double offset = pow(10, power);
        problem p = random_problem(50, 2, 1, 6);
        for (int i = 0; i < p.rows; i++) {
            X(p, i, 1) = 0.1 * X(p, i, 0) + offset;
            p.y[i] = 1.01 * X(p, i, 0);
        }
        solve(&p);
        near(p.rank, 1, 0);
        near(p.w[0], 1, 1e-15 * offset);
        near(p.w[1], 0.1, 1e-15 * offset);
    }
}

/* The solver takes its first scales from a sample of the rows. */
TEST(a_lone_value_counts_wherever_it_lies) {
    static const double values[] = {1e-200, 1, 1e200};
    for (int variant = 0; variant < 6; variant++) {
        problem p = random_problem(5000, 3, 1, 7);
        for (int i = 0; i < p.rows && variant < 3; i++)
            X(p, i, 1) = 0;
        X(p, 4999, 1) = values[variant % 3];
        solve(&p);
        near(p.rank, 3, 0);
        assert_optimal(&p, 1e-13);
    }
}

TEST(the_loss_of_a_nearly_perfect_fit_is_accurate) {
    problem p = new_problem(100000, 1, 1);
    const double miss = 0x1p-30;
    for (int i = 0; i < p.rows; i++) {
        p.x[i] = i / 2 % 9 - 4;
        p.y[i] = 3 * p.x[i] + (i % 2 ? miss : -miss);
    }
    solve(&p);
    relatively_near(p.loss, miss * miss / 2, 1e-12);
}

TEST(gives_the_same_bits_twice) {
    for (size_t shape = 0; shape < COUNT(shapes); shape++) {
        problem p = shaped_problem(shape);
        p.threads = 3;
        const mlc_model *first = solve(&p);
        assert_true(same_bits(first, solve(&p)));
    }
}

TEST(refuses_values_and_answers_that_are_not_finite) {
    for (size_t shape = 0; shape < COUNT(shapes); shape++) {
        problem p = shaped_problem(shape);
        *(shape % 2 ? &X(p, p.rows - 1, 0) : &Y(p, p.rows - 1, 0)) = shape % 3 ? NAN : INFINITY;
        fails(mlc_model_fit(model_for(&p), data_for(&p), NULL, &fault), MLC_ERROR_DATA, "row");
    }
    problem p = new_problem(2, 1, 1);
    p.x[1] = 1e-200;
    p.y[1] = 1e200;
    fails(mlc_model_fit(model_for(&p), data_for(&p), NULL, &fault), MLC_ERROR_DATA, "too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(reaches_the_certified_digits_of_nist),
        TIDY(reproduces_the_exercises_of_ng),
        TIDY(equal_columns_share_their_weight),
        TIDY(weights_are_smallest_in_the_users_units),
        TIDY(too_few_rows_give_the_smallest_weights),
        TIDY(constant_columns_get_no_weight),
        TIDY(a_million_float32_rows_keep_a_faint_column),
        TIDY(reports_the_condition_of_the_scaled_columns),
        TIDY(is_optimal_with_ridge_weights_and_many_targets),
        TIDY(is_shortest_when_columns_and_rows_repeat),
        TIDY(sees_that_one_hot_columns_sum_to_the_intercept),
        TIDY(powers_beyond_the_rank_do_not_spoil_the_fit),
        TIDY(weight_two_repeats_a_row_and_zero_removes_it),
        TIDY(units_change_nothing_but_the_weights_units),
        TIDY(dependent_columns_of_far_apart_units_do_not_mix),
        TIDY(large_offsets_cost_no_digits),
        TIDY(rounding_at_an_offset_is_not_taken_for_rank),
        TIDY(a_lone_value_counts_wherever_it_lies),
        TIDY(the_loss_of_a_nearly_perfect_fit_is_accurate),
        TIDY(gives_the_same_bits_twice),
        TIDY(refuses_values_and_answers_that_are_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
