/* Takes rows through the steps of a recurrent layer, and their gradients back again. */
#include "layers/recurrent_inside.h"
#include "layers/runner.h"

/* Our own loops, which pass over zeros, lose to GEMM on many short rows however sparse they are. */
enum { FEW_ROWS = 12, LONG_ROW = 64 };

typedef struct {
    mlc_tensor layout;
    const real *values;
} matrix;

/* One direction of a layer, in one share. */
typedef struct {
    const mlc_layer *layer;
    const mlc_cell *cell;
    const mlc_node *input, *node;
    size_t direction, features, units;
    mlc_record record;
    matrix w, r; /* transposed, in a backward pass */
    const real *bias, *recurrent_bias;
    mlc_block states; /* of a group; in a backward pass, their gradients */
    real *spare;      /* the rest of the share's scratch */
    bool avoids_blas;
} walk;

typedef struct {
    size_t row, first_line, length;
} member;

typedef struct {
    member members[GROUP]; /* the longest first */
    size_t count;
    mlc_range lines;
} group;

/* Some consecutive steps of a group, with the input's line for each of their records. */
typedef struct {
    mlc_range steps, records;
    size_t lines[GROUP];
} stretch;

static walk walk_of(const mlc_layer *layer, const mlc_pass *pass, size_t direction,
                    mlc_share share) {
    const mlc_cell *cell = recurrence_of(layer)->cell;
    const mlc_tensor *tensors = tensors_of(layer, direction);
    const mlc_block states = {share.scratch, mlc_row_stride(layer->state_size)};
    const real *values = pass->values;
    return (walk){
        .layer = layer,
        .cell = cell,
        .input = &pass->nodes[layer->inputs[0]],
        .node = mlc_node_of(layer, pass),
        .direction = direction,
        .features = tensors[MLC_INPUT_WEIGHTS].rows,
        .units = tensors[MLC_RECURRENT_WEIGHTS].rows,
        .record = record_of(layer),
        .w = {tensors[MLC_INPUT_WEIGHTS], values},
        .r = {tensors[MLC_RECURRENT_WEIGHTS], values},
        .bias = values + tensors[MLC_INPUT_BIAS].offset,
        .recurrent_bias = cell->keeps_apart ? values + tensors[MLC_RECURRENT_BIAS].offset : NULL,
        .states = states,
        .spare = block_at(states, GROUP, 0),
        .avoids_blas = pass->rows == 1 && !mlc_node_of(layer, pass)->gradient.data,
    };
}

/* Calls `run` for each group of the rows. */
static void in_groups(void (*run)(const walk *, const group *), const walk *job, mlc_range rows) {
    const size_t *starts = job->input->starts, most = mlc_even_step(rows.end - rows.begin, GROUP);
    for (size_t first = rows.begin; first < rows.end; first += most) {
        group some = {.count = mlc_min(most, rows.end - first)};
        some.lines = (mlc_range){starts[first], starts[first + some.count]};
        for (size_t row = first; row < first + some.count; row++) {
            const member next = {row, starts[row], starts[row + 1] - starts[row]};
            size_t place = row - first;
            for (; place && some.members[place - 1].length < next.length; place--)
                some.members[place] = some.members[place - 1];
            some.members[place] = next;
        }
        run(job, &some);
    }
}

/* How many rows have more than `step` steps, found from a number near that. */
static size_t running_at(const group *rows, size_t step, size_t guess) {
    while (guess && rows->members[guess - 1].length <= step)
        guess--;
    while (guess < rows->count && rows->members[guess].length > step)
        guess++;
    return guess;
}

/* Which of a row's steps this direction takes in turn `step`. */
static size_t position_of(const walk *job, const member *row, size_t step) {
    return job->direction ? row->length - 1 - step : step;
}

/* Moves on to as many further steps as fit, and returns false if there are none. */
static bool next_stretch(stretch *part, const walk *job, const group *rows) {
    size_t step = part->steps.end, count = 0, running = rows->count;
    for (; (running = running_at(rows, step, running)) && count + running <= GROUP; step++)
        for (const member *row = rows->members; row < rows->members + running; row++)
            part->lines[count++] = row->first_line + position_of(job, row, step);
    part->steps = (mlc_range){part->steps.end, step};
    part->records = (mlc_range){part->records.end, part->records.end + count};
    return count;
}

static mlc_block kept_records(const walk *job, const group *rows, size_t first) {
    return block_corner(job->node->scratch, rows->lines.begin + first,
                        job->direction * job->record.size);
}

/* This direction's channels in the output for a step, or NULL if the layer gives none for it. */
static real *output_of(const walk *job, mlc_block block, const member *row, size_t step) {
    const size_t column = job->direction * job->units;
    if (job->node->starts)
        return block_at(block, row->first_line + position_of(job, row, step), column);
    return step + 1 == row->length ? block_at(block, row->row, column) : NULL;
}

VEC_INLINE void copy(real *target, const real *source, size_t count) {
    for (size_t j = 0; j < count; j += LANES)
        vec_store(target + j, count - j, vec_load(source + j, count - j));
}

VEC_INLINE void add(real *target, const real *source, size_t count) {
    for (size_t j = 0; j < count; j += LANES)
        vec_add_to(target + j, count - j, vec_load(source + j, count - j));
}

static void clear(mlc_block block, size_t rows, size_t width) {
    for (size_t i = 0; i < rows; i++)
        memset(block_at(block, i, 0), 0, width * sizeof(real));
}

/* y = x w + (adds ? y : 0), with the padding of y. Odd turns go through w from its end, so that
 * they begin with what is still in the cache. */
static void multiply(const walk *job, mlc_block y, mlc_block x, size_t rows, const matrix *w,
                     bool adds, size_t turn) {
    const mlc_tensor *layout = &w->layout;
    const bool may_skip = rows <= FEW_ROWS || layout->rows >= LONG_ROW;
    const bool skips = job->avoids_blas || (may_skip && mlc_skipping_pays(x, rows, layout->rows));
    const size_t width = skips ? 4 * PANEL : layout->panel;
    const size_t count = mlc_divide_up(layout->padded_columns, width);
    clear(y, skips && !adds ? rows : 0, layout->padded_columns);
    for (size_t n = 0; n < count; n++) {
        const size_t j = (turn % 2 ? count - 1 - n : n) * width;
        const size_t end = mlc_min(j + width, layout->padded_columns);
        const mlc_block b = {(real *)w->values + mlc_tensor_place(layout, 0, j), end - j};
        if (skips)
            mlc_skipping_forward(y, x, rows, layout, w->values, NULL, (mlc_range){j, end});
        else
            mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AB, rows, end - j, layout->rows, 1, x, b,
                                      block_corner(y, 0, j), adds});
    }
}

static mlc_cell_step cell_step(const walk *job, mlc_block records, size_t rows) {
    return (mlc_cell_step){.rows = rows,
                           .units = job->units,
                           .gates = block_at(records, 0, job->record.gates),
                           .recurrent = block_at(records, 0, job->record.recurrent),
                           .before = block_at(records, 0, job->record.before),
                           .stride = records.stride,
                           .state = job->states.data,
                           .state_stride = job->states.stride,
                           .bias = job->bias,
                           .recurrent_bias = job->recurrent_bias};
}

/* ---- Forward ---- */

/* The records already hold x W. */
static void step_forward(const walk *job, const group *rows, size_t step, size_t running,
                         mlc_block records) {
    const mlc_block recurrent = block_corner(records, 0, job->record.recurrent);
    if (step || job->node->carried.data)
        multiply(job, recurrent, job->states, running, &job->r, !job->cell->keeps_apart, step);
    else if (job->cell->keeps_apart)
        clear(recurrent, running, job->r.layout.padded_columns);
    for (size_t i = 0; job->node->scratch.data && i < running; i++)
        copy(block_at(records, i, job->record.before), block_at(job->states, i, 0),
             job->layer->state_size);
    const mlc_cell_step cells = cell_step(job, records, running);
    job->cell->forward(&cells);
    for (size_t i = 0; i < running; i++) {
        real *output = output_of(job, job->node->value, &rows->members[i], step);
        if (output)
            copy(output, block_at(job->states, i, 0), job->units);
    }
}

static void group_forward(const walk *job, const group *rows) {
    const mlc_block carried = job->node->carried;
    const size_t state_size = job->layer->state_size;
    clear(job->states, rows->count, state_size);
    for (size_t i = 0; carried.data && i < rows->count; i++)
        copy(block_at(job->states, i, 0), block_at(carried, rows->members[i].row, 0), state_size);

    stretch part = {0};
    for (size_t running = rows->count; next_stretch(&part, job, rows);) {
        const size_t count = part.records.end - part.records.begin;
        mlc_block records = job->node->scratch.data
                                ? kept_records(job, rows, part.records.begin)
                                : (mlc_block){job->spare, mlc_row_stride(job->record.size)};
        for (size_t i = 0; i < count; i++)
            copy(block_at(records, i, 0), block_at(job->input->value, part.lines[i], 0),
                 job->features);
        multiply(job, block_corner(records, 0, job->record.gates), records, count, &job->w, false,
                 0);
        for (size_t step = part.steps.begin; step < part.steps.end; step++) {
            running = running_at(rows, step, running);
            step_forward(job, rows, step, running, records);
            records = block_corner(records, running, 0);
        }
    }
    for (size_t i = 0; carried.data && i < rows->count; i++)
        copy(block_at(carried, rows->members[i].row, 0), block_at(job->states, i, 0), state_size);
}

void mlc_recurrent_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                           mlc_share share) {
    for (size_t direction = 0; direction < directions_of(layer); direction++) {
        const walk job = walk_of(layer, pass, direction, share);
        in_groups(group_forward, &job, rows);
    }
}

/* ---- Backward ---- */

/* Takes room from job->spare for the transpose, which is read at every step. */
static matrix turned(walk *job, const matrix *w) {
    const mlc_tensor *from = &w->layout, to = weights_of(NULL, from->columns, from->rows);
    real *values = job->spare;
    job->spare += to.depth * to.padded_columns;
    for (size_t i = 0; i < from->rows; i += to.panel) {
        const mlc_panel panel = mlc_tensor_panel(&to, i);
        const mlc_block target = {values + panel.offset, panel.width};
        if (from->rows - i < panel.width)
            memset(target.data, 0, to.depth * panel.width * sizeof(real));
        for (size_t j = 0; j < from->columns; j += from->panel) {
            const mlc_block source = {(real *)w->values + mlc_tensor_place(from, i, j),
                                      mlc_tensor_panel(from, j).width};
            MLC_VARIANT(mlc_loops).transpose(block_corner(target, j, 0), source,
                                             mlc_min(to.panel, from->rows - i),
                                             mlc_min(from->panel, from->columns - j));
        }
    }
    return (matrix){to, values};
}

/* Whether truncation parts this step from the one that was taken before it. */
static bool is_cut(const walk *job, const member *row, size_t step) {
    const int64_t run = recurrence_of(job->layer)->truncate;
    return run != MLC_WORD && (position_of(job, row, step) + job->direction) % (size_t)run == 0;
}

static void step_backward(const walk *job, const group *rows, size_t step, size_t running,
                          mlc_block records) {
    for (size_t i = 0; i < running; i++) {
        const real *gradient = output_of(job, job->node->gradient, &rows->members[i], step);
        if (gradient)
            add(block_at(job->states, i, 0), gradient, job->units);
    }
    const mlc_cell_step cells = cell_step(job, records, running);
    job->cell->backward(&cells);
    if (step)
        multiply(job, job->states, block_corner(records, 0, job->record.recurrent), running,
                 &job->r, true, step);
    for (size_t i = 0; i < running; i++)
        if (is_cut(job, &rows->members[i], step))
            clear(block_corner(job->states, i, 0), 1, job->layer->state_size);
}

static void add_input_gradient(const walk *job, const group *rows) {
    const mlc_block dx = {job->spare, job->w.layout.padded_columns};
    for (stretch part = {0}; next_stretch(&part, job, rows);) {
        const size_t count = part.records.end - part.records.begin;
        const mlc_block records = kept_records(job, rows, part.records.begin);
        multiply(job, dx, block_corner(records, 0, job->record.gates), count, &job->w, false, 0);
        for (size_t i = 0; i < count; i++)
            add(block_at(job->input->gradient, part.lines[i], 0), block_at(dx, i, 0),
                job->features);
    }
}

static void group_backward(const walk *job, const group *rows) {
    clear(job->states, rows->count, job->layer->state_size);
    size_t first = rows->lines.end - rows->lines.begin, running = 0;
    for (size_t step = rows->members[0].length; step--;) {
        running = running_at(rows, step, running);
        first -= running;
        step_backward(job, rows, step, running, kept_records(job, rows, first));
    }
    if (job->input->gradient.data)
        add_input_gradient(job, rows);
}

void mlc_recurrent_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                            mlc_share share) {
    for (size_t direction = 0; direction < directions_of(layer); direction++) {
        walk job = walk_of(layer, pass, direction, share);
        job.r = turned(&job, &job.r);
        if (job.input->gradient.data)
            job.w = turned(&job, &job.w);
        in_groups(group_backward, &job, rows);
    }
}
