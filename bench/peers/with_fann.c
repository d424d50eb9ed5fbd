/* FANN as a contestant. It takes one row a call, on one thread.
 *
 * FANN 2.2 has no ReLU. Its cheapest activation that bends is a ramp, min(max(s x, 0), 1), which
 * with a steepness s of 1 / RANGE is ReLU(x) / RANGE for all x below RANGE. The next layer's
 * weights take the factor back, and as that is a power of two the answers are those of ReLU. */
#include "prediction.h"

#include <floatfann.h>
#include <string.h>

#define RANGE 65536.0F

/* FANN keeps each unit's weights together, with its bias last. */
static fann_type *write_layer(fann_type *next, dense_layer layer, float weight_scale,
                              float bias_scale) {
    for (int64_t j = 0; j < layer.outputs; j++) {
        for (int64_t i = 0; i < layer.inputs; i++)
            *next++ = weight_scale * layer.weights[i * layer.outputs + j];
        *next++ = bias_scale * layer.bias[j];
    }
    return next;
}

static void *open_network(const prediction_job *job) {
    if (job->batch > 1)
        return NULL;
    unsigned widths[MAX_WORDS] = {(unsigned)job->inputs};
    for (size_t i = 0; i < job->depth; i++)
        widths[i + 1] = (unsigned)job->layers[i].outputs;
    struct fann *network = fann_create_standard_array((unsigned)job->depth + 1, widths);
    if (!network)
        die("FANN cannot make the network");
    fann_set_activation_function_hidden(network, FANN_LINEAR_PIECE);
    fann_set_activation_function_output(network, FANN_LINEAR);
    fann_set_activation_steepness_hidden(network, 1 / RANGE);
    fann_set_activation_steepness_output(network, 1 / RANGE); /* FANN clips at 150 / steepness */
    fann_type *next = network->weights;
    for (size_t i = 0; i < job->depth; i++) {
        const float scale = i + 1 == job->depth ? RANGE : 1;
        next = write_layer(next, job->layers[i], i ? scale * RANGE : scale, scale);
    }
    return network;
}

static void pass(void *network, const prediction_job *job) {
    for (int64_t row = 0; row < job->rows; row++)
        memcpy(job->scores + row * job->outputs, fann_run(network, job->x + row * job->inputs),
               (size_t)job->outputs * sizeof *job->scores);
}

static void close_network(void *network) {
    fann_destroy(network);
}

const contestant fann_serial = {"FANN", open_network, pass, close_network};
