/* The C++ header: it passes everything through, owns what it should, and throws. */
#include <mlcore/mlcore.hpp>

#include <array>
#include <cstdio>
#include <numeric>

extern "C" {
#include "support.h"
}

namespace {

using mlcore::Dataset, mlcore::Model, mlcore::Optimizer, mlcore::Predictor, mlcore::Study;
using mlcore::Output, mlcore::View, mlcore::matrix, mlcore::row, mlcore::view;
using Vector = std::vector<double>;

template <class T, class = void> constexpr bool makes_matrix = false;
template <class T>
constexpr bool makes_matrix<T, decltype(void(matrix(std::declval<T>(), 1)))> = true;

/* Nothing borrows from a temporary, or writes to what is const. */
static_assert(std::is_constructible_v<Dataset, Vector &, const Vector &>);
static_assert(!std::is_constructible_v<Dataset, Vector, Vector &>);
static_assert(!std::is_constructible_v<Dataset, Vector &, const Vector>);
static_assert(makes_matrix<const Vector &> && !makes_matrix<Vector> && !makes_matrix<const Vector>);
static_assert(std::is_convertible_v<Vector &, Output> && !std::is_convertible_v<Vector, Output>);
static_assert(!std::is_convertible_v<const Vector &, Output> &&
              !std::is_convertible_v<View, Output>);
static_assert(std::is_nothrow_move_constructible_v<Model> &&
              std::is_nothrow_move_assignable_v<Model>);

/* The plane 1 + 2a + 3b, and whether a is large. */
constexpr std::array<double, 12> points{0, 0, 1, 0, 0, 1, 4, 1, 5, 3, 6, 2};
constexpr std::array<double, 6> heights{1, 3, 4, 12, 20, 19};
constexpr std::array<int, 6> sides{0, 0, 0, 1, 1, 1};

Dataset plane() {
    return {matrix(points, 2), heights};
}

Dataset halves() {
    return {matrix(points, 2), sides};
}

Model network() {
    return Model("network", "epochs=5").add("dense", "units=3 activation=tanh").add("dense");
}

bool holds(const std::string &text, const char *words) {
    return text.find(words) != std::string::npos;
}

void is_the_plane(const Model &model) {
    const mlcore::Tensor<double> weights = model.tensor("weights");
    assert_true((weights.shape == std::vector<int64_t>{2, 1}));
    near(weights.values[0], 2, 1e-9);
    near(weights.values[1], 3, 1e-9);
}

template <class Body> void throws(mlc_status status, const char *words, Body body) {
    try {
        body();
    } catch (const mlcore::Error &error) {
        if (error.status() != status || !holds(error.what(), words))
            fail_msg("status %d: %s", error.status(), error.what());
        return;
    }
    fail_msg("nothing was thrown, for \"%s\"", words);
}

struct Mine {};

template <class Body> bool throws_mine(Body body) {
    try {
        body();
    } catch (const Mine &) {
        return true;
    }
    return false;
}

TEST(views_have_their_containers_type_and_shape) {
    const std::vector<long long> wide(6);
    uint8_t bytes[24];
    const mlc_array table = *matrix(wide, 3).get(), images = *view(bytes, 2, 3U, size_t{4}).get();
    assert_true(table.type == MLC_I64 && table.shape[0] == 2 && table.strides[0] == 3);
    assert_true(images.type == MLC_U8 && images.rank == 3 && images.strides[0] == 12);
    assert_true(row(sides).get()->type == MLC_I32 && row(sides).get()->shape[1] == 6);
    assert_null(View().get());
    for (const int columns : {4, 0, -1})
        throws(MLC_ERROR_ARGUMENT, "whole rows", [&] { matrix(wide, columns); });
}

TEST(every_form_of_dataset_gives_the_plane) {
    is_the_plane(Model("linear").fit(plane()));

    const int starts[] = {0, 0, 1, 2, 4, 6, 8}, indices[] = {0, 1, 0, 1, 0, 1, 0, 1};
    const float values[] = {1, 1, 4, 1, 5, 3, 6, 2};
    is_the_plane(Model("linear").fit(Dataset::sparse(starts, indices, values, 2, heights)));

    Dataset stream = Dataset::stream([](int64_t index) -> std::optional<Dataset> {
        if (index == 3)
            return std::nullopt;
        return Dataset(view(points.data() + 4 * index, 2, 2), view(heights.data() + 2 * index, 2));
    });
    const Dataset moved = std::move(stream);
    is_the_plane(Model("linear").fit(moved));

    const double spoilt[] = {1, 3, 4, 12, 20, -99}, weights[] = {1, 2, 1, 1, 1, 0};
    Dataset data(matrix(points, 2), spoilt);
    is_the_plane(Model("linear").fit(data.subset(view(starts + 1, 4))));
    data.set_weights(weights);
    is_the_plane(Model("linear").fit(data));

    data.set_weights({});
    data.set_groups(sides);
    const auto [train, test] = data.split("test=0.5");
    assert_true(train.rows() == 3 && test.rows() == 3 && test.columns() == 2);
}

TEST(predictions_have_the_width_that_the_model_needs) {
    const Model two_targets = Model("linear").fit({matrix(points, 2), matrix(points, 2)});
    const Vector values = two_targets.predict(matrix(points, 2));
    assert_int_equal(values.size(), 12);
    all_near(values.data(), points.data(), 12, 1e-9);

    for (const Model &kind : {Model("logistic"), Model("naive_bayes")}) {
        const Model model = Model(kind).fit(halves());
        std::array<int, 6> labels{};
        Vector chances(12), scores(6 * static_cast<size_t>(model.outputs()));
        model.predict(halves(), labels);
        model.predict_proba(halves(), matrix(chances, 2));
        model.predict_scores(halves(), matrix(scores, model.outputs()));
        assert_true(labels == sides);
        assert_true(model.predict<int>(halves()) == std::vector<int>(sides.begin(), sides.end()));
        assert_true(model.predict_proba(halves()) == chances);
        assert_true(model.predict_scores(halves()) == scores);
        near(std::accumulate(chances.begin(), chances.end(), 0.0), 6, 1e-12);
    }
}

TEST(a_model_tells_its_names_tensors_and_report) {
    Dataset data = halves();
    data.set_column_names({"a", "b"});
    data.set_class_names({"left", "right"});
    Model model = network().set("epochs", 3).set("seed=1").fit(data, data);
    assert_true((model.classes() == std::vector<int64_t>{0, 1}));
    assert_true(model.class_name(1) == "right" && model.class_name(2).empty());
    assert_true(holds(model.description_json(), "column_names"));
    assert_true(holds(model.report_json(), "out_of_epochs"));
    assert_true(model.stop() == MLC_STOP_OUT_OF_EPOCHS && model.report("epochs") == 3);
    assert_true(model.history("validation_loss").size() == 3 && model.history("other").empty());

    const std::vector<float> weights{1, 2, 3, 4, 5, 6};
    assert_true(model.tensor_names().front() == "dense1.weights");
    model.set_tensor("dense1.weights", matrix(weights, 3));
    assert_true(model.tensor<float>("dense1.weights").values == weights);
}

TEST(errors_carry_the_status_and_the_message) {
    throws(MLC_ERROR_OPTION, "epochs", [] { Model("network", "epoch=1"); });
    throws(MLC_ERROR_STATE, "fit", [] { Model("linear").predict(plane()); });
    throws(MLC_ERROR_STATE, "fit", [] { Model("linear").tensor("weights"); });
    throws(MLC_ERROR_ARGUMENT, "slope", [] { Model("linear").build({2}).tensor("slope"); });
    throws(MLC_ERROR_ARGUMENT, "stream",
           [] { Model("linear").build({2}).predict(Dataset::stream({})); });
    throws(MLC_ERROR_FILE, "missing.svm",
           [] { mlcore::call(mlc_libsvm_read, Dataset().out(), "missing.svm", ""); });
}

TEST(a_copy_is_a_clone_and_keeps_the_callback_alive) {
    int calls = 0;
    Model copy;
    {
        Model original = network().fit(halves());
        original.set_callback([&calls](const mlc_progress &) { return ++calls > 0; });
        copy = original;
        const Vector before = copy.predict_scores(halves());
        const Vector after = original.partial_fit(halves()).predict_scores(halves());
        assert_true(copy.predict_scores(halves()) == before && after != before);
        assert_true(copy.partial_fit(halves()).predict_scores(halves()) == after);
    }
    copy.partial_fit(halves()).set_callback({}).partial_fit(halves());
    assert_int_equal(calls, 3);
}

template <class T> T &emptied(T &handle) {
    const T taken = std::move(handle);
    return handle; // NOLINT(bugprone-use-after-move)
}

TEST(a_handle_that_was_moved_from_is_empty) {
    Dataset data = plane();
    Model model = Model("linear").fit(data);
    Study study = Study::cross_validate(model, data, "folds=2");
    Optimizer optimizer("sgd", "", 1);
    Vector x(1);
    throws(MLC_ERROR_ARGUMENT, "validation", [&] { model.fit(plane(), emptied(data)); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { model.predict(data); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { emptied(model).predict(plane()); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { model.tensor("weights"); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { model.report_json(); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { emptied(study).options(study.best()); });
    throws(MLC_ERROR_ARGUMENT, "", [&] { emptied(optimizer).step(x, x); });
    assert_true(!Model(model) && data.rows() == 0 && model.history().empty());
    assert_true(model.classes().empty() && study.values("mean").empty());
    model = Model("linear");
    is_the_plane(model.fit(plane()));
}

TEST(what_a_callback_throws_comes_out_of_the_call) {
    Model model = network();
    model.set_callback([&model](const mlc_progress &progress) {
        throws(MLC_ERROR_ARGUMENT, "", [&] { model.tensor("nested"); });
        return progress.epoch < 2 ? true : throw Mine();
    });
    assert_true(throws_mine([&] { model.fit(halves()); }));
    assert_true(model.stop() == MLC_STOP_CANCELLED && model.report("epochs") == 2);
    assert_true(throws_mine([&] { Study::search(model, halves(), "seed=1,2", "folds=2"); }));
    ok(mlc_model_fit(model.get(), halves().get(), nullptr, &fault));

    model.set_callback([](const mlc_progress &progress) { return progress.epoch < 3; });
    assert_true(model.fit(halves()).report("epochs") == 3);

    const Dataset stream = Dataset::stream([](int64_t i) { return i ? throw Mine() : halves(); });
    assert_true(throws_mine([&] { model.fit(stream); }));
    throws(MLC_ERROR_ARGUMENT, "chunk",
           [&] { model.fit(Dataset::stream([](int64_t) { return Dataset(); })); });

    Vector x(1);
    const auto objective = [](const double *, double *) -> double { throw Mine(); };
    assert_true(throws_mine([&] { Optimizer("lbfgs", "", 1).minimize(objective, x); }));
}

TEST(metrics_and_studies_pass_through) {
    const double predicted[] = {2, 3, 4, 12, 20, 22}, weights[] = {1, 1, 1, 1, 1, 0};
    near(mlcore::metric("mse", heights, predicted), 10.0 / 6, 1e-15);
    near(mlcore::metric("mse", heights, predicted, weights), 0.2, 1e-15);

    const Model model("linear");
    const auto [study, best] = Study::search(model, plane(), "l2=9,0", "folds=all metric=mse");
    assert_true(study.options(study.best()) == "l2=0" && holds(study.json(), "l2=9"));
    assert_int_equal(study.values("scores").size(), 12);
    near(best.score(plane()), 1, 1e-12);
    near(best.score(plane(), "mae"), 0, 1e-9);
    assert_true(Study::validation_curve(model, plane(), "l2=1,2", "folds=2").values("l2") ==
                Vector({1, 2}));
    assert_true(Study::learning_curve(model, plane(), "folds=3 sizes=3,4").values("rows") ==
                Vector({3, 4}));
}

TEST(the_optimizer_steps_and_minimises) {
    Optimizer descent("sgd", "learning_rate=1", 2);
    std::vector<float> weights{1, 2};
    descent.set("learning_rate", 0.5);
    descent.step(weights, std::array{2.0F, -2.0F});
    assert_true((weights == std::vector<float>{0, 3}) && descent.learning_rate() == 0.5);
    throws(MLC_ERROR_ARGUMENT, "count", [&] { descent.step(weights, std::array{1.0F}); });

    double x[] = {0};
    const auto parabola = [](const double *at, double *gradient) {
        gradient[0] = 2 * (at[0] - 3);
        return (at[0] - 3) * (at[0] - 3) + 1;
    };
    near(Optimizer("lbfgs", "", 1).minimize(parabola, x).value, 1, 1e-12);
    near(x[0], 3, 1e-6);
}

TEST(a_predictor_outlives_its_model) {
    Predictor original(Model("linear").fit(plane())), copy;
    copy = original;
    original = {};
    throws(MLC_ERROR_ARGUMENT, "", [&] { Predictor(original).predict_row(points); });
    near(copy.predict_row(std::array{10, 100}), 321, 1e-8);

    const Model model = Model("logistic").fit(halves());
    Predictor predictor(model);
    Vector chances(12), scores(6);
    predictor.predict_proba(matrix(points, 2), matrix(chances, 2));
    predictor.predict_scores(matrix(points, 2), scores);
    all_near(chances.data(), model.predict_proba(halves()).data(), 12, 1e-12);
    all_near(scores.data(), model.predict_scores(halves()).data(), 6, 1e-12);
    assert_int_equal(predictor.predict_row<int>(Vector{6, 2}), 1);
}

TEST(steps_one_at_a_time_give_what_a_ragged_row_gives) {
    Model model("network", "precision=float64");
    model.add("lstm", "units=3").add("dense", "units=1").build({3});
    const Vector steps{0.5, -1, NAN};
    const std::vector<int> lengths{2};
    Dataset row(matrix(steps, 3));
    row.set_lengths(lengths);
    Predictor stepper = Predictor::stepping(model);
    stepper.predict_row(std::array{7.0});
    stepper.reset();
    stepper.predict_row(std::array{0.5});
    near(stepper.predict_row(std::array{-1.0}), model.predict(row)[0], 1e-12);
}

TEST(a_model_comes_back_from_a_file_or_memory) {
    const char *const path = "cpp_model.safetensors";
    Model model = network().fit(halves());
    const std::string bytes = model.save_memory(true);
    assert_true(model.save_memory().size() < bytes.size());
    model.save(path);
    assert_true(Model::load(path).predict_scores(halves()) == model.predict_scores(halves()));

    model.save_checkpoint(path);
    const Vector next = model.partial_fit(halves()).predict_scores(halves());
    for (Model loaded : {Model::load(path), Model::load_memory(bytes.data(), bytes.size())})
        assert_true(loaded.partial_fit(halves()).predict_scores(halves()) == next);

    assert_int_equal(std::remove(path), 0);
    throws(MLC_ERROR_FILE, path, [&] { Model::load(path); });
    throws(MLC_ERROR_FILE, path, [&] { model.import_pytorch(path); });
    throws(MLC_ERROR_FILE, "", [&] { Model::load_memory(bytes.data(), bytes.size() - 1); });
}

TEST(a_model_can_be_looked_into) {
    const Vector x{0, 0, 1, 2}, weights{3, -1};
    const Dataset rows(matrix(x, 2));
    Model model("network");
    model.add("dense", "units=1").build({2}).set_tensor("dense1.weights", weights);
    assert_non_null(strstr(model.summary_json().c_str(), "dense1"));
    const mlcore::Tensor<double> seen = model.activations("dense1", rows);
    assert_true((seen.shape == std::vector<int64_t>{2, 1} && seen.values == Vector{0, 1}));
    assert_true((model.input_gradient("", 0, rows) == Vector{3, -1, 3, -1}));
    Vector best(2);
    near(model.maximize("dense1", 0, {}, "lower=0 upper=2", best), 6, 0);
    assert_true((best == Vector{2, 0}));
}

TEST(decoding_gives_each_row_its_own_labels) {
    const Vector x{1, -1, 1, -1, -1, -1}, weights{0, 1};
    const Dataset rows(matrix(x, 3));
    Model model("network", "loss=ctc");
    model.add("conv1d", "filters=2 size=1").build({3}).set_tensor("conv1d1.weights", weights);
    assert_true((model.decode(rows) == std::vector<std::vector<int64_t>>{{1, 1}, {}}));
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(views_have_their_containers_type_and_shape),
        cmocka_unit_test(every_form_of_dataset_gives_the_plane),
        cmocka_unit_test(predictions_have_the_width_that_the_model_needs),
        cmocka_unit_test(a_model_tells_its_names_tensors_and_report),
        cmocka_unit_test(errors_carry_the_status_and_the_message),
        cmocka_unit_test(a_copy_is_a_clone_and_keeps_the_callback_alive),
        cmocka_unit_test(a_handle_that_was_moved_from_is_empty),
        cmocka_unit_test(what_a_callback_throws_comes_out_of_the_call),
        cmocka_unit_test(metrics_and_studies_pass_through),
        cmocka_unit_test(the_optimizer_steps_and_minimises),
        cmocka_unit_test(a_predictor_outlives_its_model),
        cmocka_unit_test(steps_one_at_a_time_give_what_a_ragged_row_gives),
        cmocka_unit_test(a_model_comes_back_from_a_file_or_memory),
        cmocka_unit_test(a_model_can_be_looked_into),
        cmocka_unit_test(decoding_gives_each_row_its_own_labels),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
