/* The gradient sink: collects tiles, or applies the update rule to them at once. */
#include "layers/sink.h"

#include "base/size.h"

static bool touches(mlc_penalty penalty, size_t offset) {
    return offset < penalty.count && (penalty.l2 > 0 || penalty.l1 > 0);
}

/* Plain descent needs no gradient at all: the layer's product lands on the weights themselves. */
static bool folds(const mlc_sink *sink, size_t offset) {
    return sink->stepper->rule->is_plain && !touches(sink->penalty, offset);
}

bool mlc_sink_can_wait(const mlc_sink *sink, size_t offset) {
    return sink->is_followed && sink->stepper && folds(sink, offset);
}

void mlc_sink_open(const mlc_sink *sink, mlc_tile *tile, void *scratch) {
    const size_t skipped = tile->offset * mlc_real_size(sink->precision);
    tile->scale = 1;
    if (!sink->stepper) {
        tile->target = (mlc_block){(char *)sink->gradient + skipped, tile->stride};
        tile->add = sink->add;
    } else if (folds(sink, tile->offset)) {
        tile->target = (mlc_block){(char *)sink->values + skipped, tile->stride};
        tile->scale = -sink->stepper->step.learning_rate;
        tile->add = true;
    } else {
        tile->target = (mlc_block){scratch, tile->length};
        tile->add = false;
    }
}

void mlc_sink_close(const mlc_sink *sink, const mlc_tile *tile) {
    if (!sink->stepper || folds(sink, tile->offset))
        return;
    const bool unbroken = tile->stride == tile->length;
    const size_t length = unbroken ? tile->lines * tile->length : tile->length;
    for (size_t line = 0; line < (unbroken ? 1 : tile->lines); line++) {
        void *gradient = mlc_block_from(tile->target, line, sink->precision).data;
        const size_t offset = tile->offset + line * tile->stride;
        mlc_penalize(sink->penalty, gradient, sink->values, offset, length, sink->precision);
        mlc_stepper_apply(sink->stepper, sink->values, gradient, offset, length);
    }
}

mlc_tile mlc_sink_open_all(const mlc_sink *sink) {
    if (!sink->stepper)
        return (mlc_tile){.target.data = sink->gradient, .scale = 1, .add = sink->add};
    return (mlc_tile){
        .target.data = sink->values, .scale = -sink->stepper->step.learning_rate, .add = true};
}

double mlc_sink_decay(const mlc_sink *sink) {
    return sink->stepper ? 1 - sink->stepper->step.learning_rate * sink->penalty.l2 : 1;
}

void mlc_penalize(mlc_penalty penalty, void *gradient, const void *values, size_t offset,
                  size_t count, mlc_precision precision) {
    if (touches(penalty, offset))
        mlc_loops_for(precision)->penalize(
            gradient, (const char *)values + offset * mlc_real_size(precision), penalty.l2,
            penalty.l1, mlc_min(count, penalty.count - offset));
}

double mlc_penalty_value(mlc_penalty penalty, const void *values, mlc_precision precision) {
    const mlc_loops *loops = mlc_loops_for(precision);
    return (penalty.l2 > 0 ? penalty.l2 / 2 * loops->dot(values, values, 1, penalty.count) : 0) +
           (penalty.l1 > 0 ? penalty.l1 * loops->sum_magnitudes(values, penalty.count) : 0);
}
