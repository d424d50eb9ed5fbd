/* Chooses a solver by the shape of the problem. */
#include "models/least_squares/solvers.h"

/* The workspace of pivoted QR, some dozens of doubles a column, must be counted in 31 bits. */
enum { MOST_COLUMNS = 1 << 23 };

/* Sparse rows are factorised while no matrix has more entries than this. */
enum { MOST_ENTRIES_FOR_SPARSE = 2048 * 2048 };

mlc_status mlc_least_squares(mlc_frame *frame, mlc_solution *solution, mlc_error *error) {
    const mlc_regression *problem = frame->problem;
    const size_t rows = problem->rows, columns = problem->columns;
    if (frame->is_sparse && mlc_product(mlc_min(rows, columns), columns) > MOST_ENTRIES_FOR_SPARSE)
        return mlc_solve_iteratively(frame, MLC_UNTIL_DONE, solution, error);
    if (columns > MOST_COLUMNS)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "%zu columns are too many for LAPACK's 32-bit sizes; the most is %d",
                        columns, MOST_COLUMNS);
    return (rows < columns + problem->intercept ? mlc_solve_wide : mlc_solve_tall)(frame, solution,
                                                                                   error);
}
