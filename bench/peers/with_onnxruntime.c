/* ONNX Runtime as a contestant, through its C interface: a graph of fixed shapes with every
 * optimisation on, and inputs and outputs bound beforehand. Batches are bound where they lie.
 * Single rows are copied through one binding, which is a few per cent faster. */
#include "prediction.h"

#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>

/* A large batch in calls of SLICE_ROWS keeps the hidden layers' values in the cache. */
enum { OPSET = 21, SLICE_ROWS = 1000 };

typedef struct {
    OrtSession *session;
    OrtRunOptions *options;
    float *row, *scores; /* what the one binding holds, or NULL */
    size_t count;
    OrtIoBinding **bindings; /* [count] */
} runner;

static const OrtApi *api;
static const OrtModelEditorApi *editor;
static OrtEnv *environment;
static OrtMemoryInfo *memory;

static void must(OrtStatus *status) {
    if (status)
        die("ONNX Runtime: %s", api->GetErrorMessage(status));
}

static void start_once(void) {
    if (api)
        return;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    editor = api->GetModelEditorApi();
    must(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &environment));
    must(api->DisableTelemetryEvents(environment));
    must(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
}

static OrtValue *view_of(float *values, int64_t rows, int64_t columns) {
    OrtValue *view = NULL;
    must(api->CreateTensorWithDataAsOrtValue(
        memory, values, (size_t)(rows * columns) * sizeof *values, (const int64_t[]){rows, columns},
        2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &view));
    return view;
}

static OrtValueInfo *declare_matrix(const char *name, int64_t rows, int64_t columns) {
    OrtTensorTypeAndShapeInfo *shape = NULL;
    OrtTypeInfo *type = NULL;
    OrtValueInfo *declared = NULL;
    must(api->CreateTensorTypeAndShapeInfo(&shape));
    must(api->SetTensorElementType(shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
    must(api->SetDimensions(shape, (const int64_t[]){rows, columns}, 2));
    must(editor->CreateTensorTypeInfo(shape, &type));
    must(editor->CreateValueInfo(name, type, &declared));
    api->ReleaseTypeInfo(type);
    api->ReleaseTensorTypeAndShapeInfo(shape);
    return declared;
}

static void add_constant(OrtGraph *graph, const char *name, const float *values, int64_t rows,
                         int64_t columns) {
    OrtAllocator *allocator = NULL;
    OrtValue *tensor = NULL;
    void *data = NULL;
    must(api->GetAllocatorWithDefaultOptions(&allocator));
    must(api->CreateTensorAsOrtValue(allocator, (const int64_t[]){rows, columns}, 2,
                                     ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &tensor));
    must(api->GetTensorMutableData(tensor, &data));
    memcpy(data, values, (size_t)(rows * columns) * sizeof *values);
    must(editor->AddInitializerToGraph(graph, name, tensor, false));
}

static void add_node(OrtGraph *graph, const char *operation, const char *const *inputs,
                     size_t count, const char *output) {
    OrtNode *node = NULL;
    must(editor->CreateNode(operation, "", output, inputs, count, &output, 1, NULL, 0, &node));
    must(editor->AddNodeToGraph(graph, node));
}

static void add_layer(OrtGraph *graph, const prediction_job *job, size_t index) {
    const dense_layer layer = job->layers[index];
    char *input = text_of("x%zu", index), *output = text_of("x%zu", index + 1);
    char *weights = text_of("weights%zu", index), *bias = text_of("bias%zu", index);
    char *sums = text_of("sums%zu", index);
    const bool is_last = index + 1 == job->depth;
    add_constant(graph, weights, layer.weights, layer.inputs, layer.outputs);
    add_constant(graph, bias, layer.bias, 1, layer.outputs);
    add_node(graph, "Gemm", (const char *[]){input, weights, bias}, 3, is_last ? "scores" : sums);
    if (!is_last)
        add_node(graph, "Relu", (const char *[]){sums}, 1, output);
    free(input), free(output), free(weights), free(bias), free(sums);
}

/* From "x0" to "scores". */
static OrtModel *model_for(const prediction_job *job, int64_t batch) {
    OrtGraph *graph = NULL;
    OrtModel *model = NULL;
    OrtValueInfo *input = declare_matrix("x0", batch, job->inputs);
    OrtValueInfo *output = declare_matrix("scores", batch, job->outputs);
    must(editor->CreateGraph(&graph));
    must(editor->SetGraphInputs(graph, &input, 1));
    must(editor->SetGraphOutputs(graph, &output, 1));
    for (size_t i = 0; i < job->depth; i++)
        add_layer(graph, job, i);
    must(editor->CreateModel((const char *[]){""}, (const int[]){OPSET}, 1, &model));
    must(editor->AddGraphToModel(model, graph));
    return model;
}

static OrtSession *session_for(const prediction_job *job, int64_t batch, int64_t threads) {
    OrtModel *model = model_for(job, batch);
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    must(api->CreateSessionOptions(&options));
    must(api->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
    must(api->SetIntraOpNumThreads(options, (int)threads));
    must(editor->CreateSessionFromModel(environment, model, options, &session));
    api->ReleaseSessionOptions(options);
    api->ReleaseModel(model);
    return session;
}

static OrtIoBinding *bind_rows(OrtSession *session, const prediction_job *job, int64_t first,
                               int64_t count) {
    OrtValue *x = view_of(job->x + first * job->inputs, count, job->inputs);
    OrtValue *scores = view_of(job->scores + first * job->outputs, count, job->outputs);
    OrtIoBinding *binding = NULL;
    must(api->CreateIoBinding(session, &binding));
    must(api->BindInput(binding, "x0", x));
    must(api->BindOutput(binding, "scores", scores));
    api->ReleaseValue(x);
    api->ReleaseValue(scores);
    return binding;
}

static runner *runner_new(const prediction_job *job, int64_t batch, int64_t threads) {
    start_once();
    runner *self = allocate(1, sizeof *self);
    self->session = session_for(job, batch, threads);
    must(api->CreateRunOptions(&self->options));
    prediction_job bound = *job;
    if (batch == 1) {
        bound.rows = 1;
        bound.x = self->row = allocate((size_t)job->inputs, sizeof(float));
        bound.scores = self->scores = allocate((size_t)job->outputs, sizeof(float));
    }
    self->count = (size_t)(bound.rows / batch);
    self->bindings = allocate(self->count, sizeof(OrtIoBinding *));
    for (size_t i = 0; i < self->count; i++)
        self->bindings[i] = bind_rows(self->session, &bound, (int64_t)i * batch, batch);
    return self;
}

static void *open_serial(const prediction_job *job) {
    return runner_new(job, job->batch, 1);
}

static void *open_parallel(const prediction_job *job) {
    return job->threads > 1 ? runner_new(job, job->batch, job->threads) : NULL;
}

static void *open_sliced(const prediction_job *job) {
    const bool suits = job->batch > SLICE_ROWS && job->batch % SLICE_ROWS == 0;
    return suits ? runner_new(job, SLICE_ROWS, job->threads) : NULL;
}

static void run_bound(const runner *self) {
    for (size_t i = 0; i < self->count; i++)
        must(api->RunWithBinding(self->session, self->options, self->bindings[i]));
}

static void pass(void *state, const prediction_job *job) {
    const runner *self = state;
    if (!self->row) {
        run_bound(self);
        return;
    }
    for (int64_t i = 0; i < job->rows; i++) {
        memcpy(self->row, job->x + i * job->inputs, (size_t)job->inputs * sizeof(float));
        run_bound(self);
        memcpy(job->scores + i * job->outputs, self->scores, (size_t)job->outputs * sizeof(float));
    }
}

static void close_runner(void *state) {
    runner *self = state;
    for (size_t i = 0; i < self->count; i++)
        api->ReleaseIoBinding(self->bindings[i]);
    api->ReleaseRunOptions(self->options);
    api->ReleaseSession(self->session);
    free(self->bindings);
    free(self->row);
    free(self->scores);
    free(self);
}

const contestant onnxruntime_serial = {"ONNX Runtime, one thread", open_serial, pass, close_runner};
const contestant onnxruntime_parallel = {"ONNX Runtime", open_parallel, pass, close_runner};
const contestant onnxruntime_sliced = {"ONNX Runtime, in slices", open_sliced, pass, close_runner};
