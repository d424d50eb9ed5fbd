/* What the files of conv1d and conv2d share. Include it from a variant source.
 *
 * The inputs under the window at one position are a patch, [height][width][channels], and the layer
 * is y = patch W + b. A convolution that is merged with a max_pool works in cells, the positions
 * under one window of the pool. It gives only a cell's largest value, and for a backward pass notes
 * the winner's place in its node's scratch. Without a pool, a cell is one position. */
#pragma once

#include "layers/affine.h"
#include "layers/window.h"

#define mlc_conv_plan_work MLC_VARIANT(mlc_conv_plan_work)
#define mlc_conv_forward MLC_VARIANT(mlc_conv_forward)
#define mlc_conv_backward MLC_VARIANT(mlc_conv_backward)
#define mlc_conv_emit MLC_VARIANT(mlc_conv_emit)
#define mlc_strip_next MLC_VARIANT(mlc_strip_next)
#define mlc_strip_gather MLC_VARIANT(mlc_strip_gather)
#define mlc_strip_scatter MLC_VARIANT(mlc_strip_scatter)
#define mlc_strip_pool MLC_VARIANT(mlc_strip_pool)
#define mlc_strip_unpool MLC_VARIANT(mlc_strip_unpool)
#define mlc_tile_outputs MLC_VARIANT(mlc_tile_outputs)
#define mlc_tiles_filter MLC_VARIANT(mlc_tiles_filter)
#define mlc_tiles_gather MLC_VARIANT(mlc_tiles_gather)
#define mlc_tiles_scatter MLC_VARIANT(mlc_tiles_scatter)
#define mlc_tiles_finish MLC_VARIANT(mlc_tiles_finish)
#define mlc_tiles_spread MLC_VARIANT(mlc_tiles_spread)
#define mlc_survivors_room MLC_VARIANT(mlc_survivors_room)
#define mlc_survivors_pay MLC_VARIANT(mlc_survivors_pay)
#define mlc_survivors_backward MLC_VARIANT(mlc_survivors_backward)

enum { WEIGHTS, BIAS };
enum { MLC_LARGEST_CELL = 16, MLC_MOST_PIECES = 64, MLC_TILE_POINTS = 6 };

/* A strip has room for at least this many patches or tiles. */
enum { MLC_SHORTEST_STRIP = 48 };

/* One layer in one pass. */
typedef struct {
    const mlc_layer *layer;
    const mlc_pass *pass;
    const mlc_node *input, *output;
    const mlc_tensor *weights;
    size_t channels;
    size_t tall, wide;          /* a cell */
    size_t tile, points, depth; /* it takes `points` products, each with `depth` terms */
} mlc_conv;

/* ---- conv_products.c ---- */

/* Sets the room that the layer needs, given the one before it. */
void mlc_conv_plan_work(mlc_layer *layer, const mlc_layer *input);

/* The layer type's forward_rows, backward_rows and backward. */
void mlc_conv_forward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                      mlc_share share);
void mlc_conv_backward(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                       mlc_share share);
void mlc_conv_emit(const mlc_layer *layer, const mlc_pass *pass, mlc_share share,
                   const mlc_sink *sink);

/* ---- conv_strips.c ---- */

/* `count` cells side by side, from cell (y, x) of a row whose input begins at `line`. */
typedef struct {
    size_t line, y, x, count;
    mlc_axis across;
} mlc_piece;

/* Consecutive cells, which may span rows. Its positions go piece by piece, and are row-major within
 * a piece. No cut falls inside a tile. */
typedef struct {
    const mlc_conv *conv;
    mlc_range rows;  /* that are not finished */
    size_t capacity; /* in positions */
    /* The rest starts as zeros. */
    size_t y, x; /* the next cell */
    mlc_geometry geometry;
    size_t line, positions; /* its first in the output, and how many */
    size_t piece_count;
    mlc_piece pieces[MLC_MOST_PIECES];
} mlc_strip;

/* Moves on to the next cells. False when none is left. */
bool mlc_strip_next(mlc_strip *strip);

/* Fills patches[positions][depth] from the input; adds such patches to the input's gradient. */
void mlc_strip_gather(const mlc_strip *strip, mlc_block patches);
void mlc_strip_scatter(const mlc_strip *strip, mlc_block patches);

/* Gives the output each cell's largest of sums[positions][filters], plus the bias. */
void mlc_strip_pool(const mlc_strip *strip, mlc_block sums, const real *bias);
/* Fills sums[positions][filters] with the output's gradient at the winners, and zeros. */
void mlc_strip_unpool(const mlc_strip *strip, mlc_block sums);

/* ---- conv_tiles.c ---- */

/* A block for each point, with a row for each tile. */
typedef struct {
    mlc_block first;
    size_t apart;
} mlc_stack;

/* The outputs in a planned layer's tile; 1 if it takes plain patches. */
size_t mlc_tile_outputs(const mlc_layer *layer);

/* Turns the weights into a matrix [depth][filters] for each point, in panels like theirs; or the
 * gradients of those matrices into theirs. */
void mlc_tiles_filter(const mlc_conv *conv, real *weights, real *by_point, bool is_back);

/* As for patches. The first returns the number of tiles, and needs a spare vector in each row. */
size_t mlc_tiles_gather(const mlc_strip *strip, mlc_stack patches);
void mlc_tiles_scatter(const mlc_strip *strip, mlc_stack patches);

/* Makes sums[positions][filters] of the products and any bias; takes their gradient back. */
void mlc_tiles_finish(const mlc_strip *strip, mlc_block sums, mlc_stack products, const real *bias);
void mlc_tiles_spread(const mlc_strip *strip, mlc_stack products, mlc_block sums);

/* ---- conv_survivors.c ---- */

/* The reals that mlc_survivors_backward needs; 0 if it does not suit the layer. */
size_t mlc_survivors_room(const mlc_layer *layer, const mlc_layer *input);

/* Whether it would be quicker than products. */
bool mlc_survivors_pay(const mlc_conv *conv);

/* Adds to the input's gradient, and writes that of the weights, which must hold zeros. */
void mlc_survivors_backward(const mlc_conv *conv, mlc_range rows, real *weight_gradient,
                            real *room);
