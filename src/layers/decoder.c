/* Greedy decoding, and prefix beam search.
 *
 * Scores are logarithms of probabilities, up to a term that all prefixes share, so the logits need
 * no softmax. */
#include "layers/decoder.h"

#include <math.h>

static const uint32_t NONE = UINT32_MAX;

/* Every prefix that has been in the beam is one node of a tree, whose root is the empty prefix. So
 * one that returns to the beam is still the parent of those that were made from it. */
typedef struct {
    uint32_t parent, output;
    uint32_t first_child, sibling;
    uint32_t place; /* in the beam, or NONE */
} node;

typedef struct {
    double total, in_blank, in_label; /* of its paths, and of those that end so */
    uint32_t node, addition;          /* a candidate is a node and, unless blank, one more output */
    uint32_t first_child, sibling;    /* places in the beam */
} prefix;

typedef struct mlc_prefix_search {
    node *nodes;
    prefix *beam, *candidates; /* the second is a heap, with the least likely first */
    size_t node_count, count, candidate_count, width;
} search;

mlc_decoder mlc_decoder_plan(size_t steps, size_t outputs, size_t beam, mlc_arena *arena) {
    mlc_decoder self = {outputs, beam, mlc_take(arena, outputs, sizeof *self.logits),
                        .spelled = mlc_take(arena, steps, sizeof *self.spelled)};
    const size_t nodes = mlc_product(steps + 1, beam);
    self.search = beam > 1 ? mlc_take(arena, 1, sizeof *self.search) : NULL;
    if (self.search)
        *self.search =
            (search){mlc_take_uncleared(arena, nodes < NONE ? nodes : SIZE_MAX, sizeof(node)),
                     mlc_take(arena, beam, sizeof(prefix)), mlc_take(arena, beam, sizeof(prefix)),
                     .width = beam};
    return self;
}

/* ln(e^a + e^b) */
static double log_sum(double a, double b) {
    const double high = a > b ? a : b, low = a > b ? b : a;
    return low - high > -40 ? high + log1p(exp(low - high)) : high;
}

static bool would_keep(const search *self, double total) {
    return self->candidate_count < self->width || total > self->candidates[0].total;
}

/* Adds it to the heap, if need be in place of the least likely. */
static void keep(search *self, prefix candidate) {
    prefix *heap = self->candidates;
    size_t at = 0;
    if (self->candidate_count < self->width) {
        for (at = self->candidate_count++; at && heap[(at - 1) / 2].total > candidate.total;
             at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
    } else {
        for (size_t child = 1; child < self->width; at = child, child = 2 * at + 1) {
            child += child + 1 < self->width && heap[child + 1].total < heap[child].total;
            if (heap[child].total >= candidate.total)
                break;
            heap[at] = heap[child];
        }
    }
    heap[at] = candidate;
}

/* The paths of a prefix to which `output` would add a label. */
static double open_to(const search *self, const prefix *from, uint32_t output) {
    return self->nodes[from->node].output == output ? from->in_blank : from->total;
}

/* Each prefix goes on by a blank or its last label, and gains the paths that come from its parent.
 */
static void prolong(search *self, const double *logits) {
    for (uint32_t place = 0; place < self->count; place++) {
        prefix *one = &self->beam[place];
        const node *end = &self->nodes[one->node];
        double in_label = one->in_label;
        if (one->node && self->nodes[end->parent].place != NONE) {
            prefix *parent = &self->beam[self->nodes[end->parent].place];
            in_label = log_sum(in_label, open_to(self, parent, end->output));
            one->sibling = parent->first_child;
            parent->first_child = place;
        }
        in_label += logits[end->output];
        const double in_blank = one->total + logits[MLC_BLANK];
        keep(self, (prefix){log_sum(in_blank, in_label), in_blank, in_label, one->node,
                            .addition = MLC_BLANK});
    }
}

static bool has_child_in_beam(const search *self, const prefix *parent, uint32_t output) {
    for (uint32_t place = parent->first_child; place != NONE; place = self->beam[place].sibling)
        if (self->nodes[self->beam[place].node].output == output)
            return true;
    return false;
}

static const prefix *likeliest(const search *self) {
    const prefix *best = self->beam;
    for (const prefix *one = best; one < self->beam + self->count; one++)
        best = one->total > best->total ? one : best;
    return best;
}

static void extend(search *self, const double *logits, size_t outputs) {
    const double best = likeliest(self)->total;
    for (uint32_t output = MLC_FIRST_CLASS; output < outputs; output++) {
        if (!would_keep(self, best + logits[output]))
            continue;
        for (const prefix *one = self->beam; one < self->beam + self->count; one++) {
            const double total = open_to(self, one, output) + logits[output];
            if (would_keep(self, total) && total > -INFINITY &&
                !has_child_in_beam(self, one, output))
                keep(self, (prefix){total, -INFINITY, total, one->node, .addition = output});
        }
    }
}

static uint32_t child_of(search *self, uint32_t parent, uint32_t output) {
    node *nodes = self->nodes;
    for (uint32_t child = nodes[parent].first_child; child != NONE; child = nodes[child].sibling)
        if (nodes[child].output == output)
            return child;
    nodes[self->node_count] = (node){parent, output, NONE, nodes[parent].first_child, NONE};
    return nodes[parent].first_child = (uint32_t)self->node_count++;
}

/* The candidates become the beam. */
static void admit(search *self) {
    for (size_t place = 0; place < self->count; place++)
        self->nodes[self->beam[place].node].place = NONE;
    for (uint32_t place = 0; place < self->candidate_count; place++) {
        prefix one = self->candidates[place];
        if (one.addition != MLC_BLANK)
            one.node = child_of(self, one.node, one.addition);
        one.first_child = NONE;
        self->nodes[one.node].place = place;
        self->beam[place] = one;
    }
    self->count = self->candidate_count;
    self->candidate_count = 0;
}

void mlc_decoder_begin(mlc_decoder *decoder) {
    decoder->length = 0;
    decoder->previous = MLC_BLANK;
    search *self = decoder->search;
    if (!self)
        return;
    self->nodes[0] = (node){NONE, MLC_BLANK, NONE, NONE, 0};
    self->beam[0] = (prefix){.in_label = -INFINITY, .first_child = NONE};
    self->node_count = self->count = 1;
}

void mlc_decoder_step(mlc_decoder *decoder) {
    double *logits = decoder->logits, top = logits[0];
    uint32_t best = 0;
    for (uint32_t output = 1; output < decoder->outputs; output++)
        if (logits[output] > top)
            top = logits[best = output];
    if (!decoder->search) {
        if (best != MLC_BLANK && best != decoder->previous)
            decoder->spelled[decoder->length++] = best - MLC_FIRST_CLASS;
        decoder->previous = best;
        return;
    }
    for (size_t output = 0; output < decoder->outputs; output++)
        logits[output] -= top;
    prolong(decoder->search, logits);
    extend(decoder->search, logits, decoder->outputs);
    admit(decoder->search);
}

void mlc_decoder_end(mlc_decoder *decoder) {
    if (!decoder->search)
        return;
    const node *nodes = decoder->search->nodes;
    const uint32_t end = likeliest(decoder->search)->node;
    for (uint32_t at = end; at; at = nodes[at].parent)
        decoder->length++;
    size_t place = decoder->length;
    for (uint32_t at = end; at; at = nodes[at].parent)
        decoder->spelled[--place] = nodes[at].output - MLC_FIRST_CLASS;
}
