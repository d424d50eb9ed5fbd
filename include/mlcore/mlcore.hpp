/* mlcore for C++17: handles that free themselves, and exceptions in place of statuses.
 *
 * A member does what the C function of its name does, and the C headers say what that is. */
#ifndef MLCORE_MLCORE_HPP
#define MLCORE_MLCORE_HPP

#include <mlcore/mlcore.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace mlcore {

/* ---- Errors ---------------------------------------------------------------------------------- */

class MLC_API Error : public std::runtime_error {
  public:
    Error(mlc_status status, const char *message) : runtime_error(message), status_(status) {
    }
    mlc_status status() const noexcept {
        return status_;
    }

  private:
    mlc_status status_;
};

namespace detail {

/* Where this thread's innermost `call` keeps what a callback threw. */
MLC_API inline thread_local std::exception_ptr *thrown = nullptr;

/* Runs a callback under C frames, which no exception may cross. False if it or an earlier threw. */
template <class Body> bool shield(Body body) noexcept {
    try {
        if (thrown && *thrown)
            return false;
        body();
        return true;
    } catch (...) {
        if (thrown)
            *thrown = std::current_exception();
        return false;
    }
}

inline void require(bool condition, const char *message) {
    if (!condition)
        throw Error(MLC_ERROR_ARGUMENT, message);
}

} // namespace detail

/* Calls a C function whose last parameter is the error. Throws that, or what a callback threw. */
template <class Function, class... Arguments> void call(Function function, Arguments... arguments) {
    mlc_error error;
    std::exception_ptr thrown;
    std::exception_ptr *const outer = std::exchange(detail::thrown, &thrown);
    const mlc_status status = function(arguments..., &error);
    detail::thrown = outer;
    if (thrown)
        std::rethrow_exception(thrown);
    if (status != MLC_OK)
        throw Error(status, error.message);
}

namespace detail {

/* Owns a C handle. It is empty at first and after a move, and calls on it then throw Error. */
template <class T, void (*destroy)(T *)> class Handle {
  public:
    Handle() = default;
    Handle(Handle &&other) noexcept : handle_(other.release()) {
    }
    Handle &operator=(Handle &&other) noexcept {
        destroy(std::exchange(handle_, other.release()));
        return *this;
    }
    ~Handle() {
        destroy(handle_);
    }

    explicit operator bool() const noexcept {
        return handle_ != nullptr;
    }
    T *get() noexcept {
        return handle_;
    }
    const T *get() const noexcept {
        return handle_;
    }
    /* Empties it, for a C function to fill. */
    T **out() noexcept {
        destroy(release());
        return &handle_;
    }
    T *release() noexcept {
        return std::exchange(handle_, nullptr);
    }

  private:
    T *handle_ = nullptr;
};

template <class T>
std::string json(mlc_status (*write)(const T *, char **, mlc_error *), const T *of) {
    Handle<void, mlc_free> owner;
    char *text = nullptr;
    call(write, of, &text);
    *owner.out() = text;
    return text;
}

template <class T, class Read, class... Arguments>
std::vector<T> series(Read read, Arguments... arguments) {
    const T *values = nullptr;
    const int64_t count = read(arguments..., &values);
    return std::vector<T>(values, values + count);
}

template <class T> constexpr mlc_type type_of() {
    constexpr bool is_signed = std::is_integral_v<T> && std::is_signed_v<T>;
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
        return sizeof(T) == 4 ? MLC_F32 : MLC_F64;
    } else if constexpr (is_signed && (sizeof(T) == 4 || sizeof(T) == 8)) {
        return sizeof(T) == 4 ? MLC_I32 : MLC_I64;
    } else {
        static_assert(std::is_same_v<T, uint8_t>, "use float, double, int32_t, int64_t or uint8_t");
        return MLC_U8;
    }
}

/* The elements of a contiguous container. There is no such type for a temporary. */
template <class Container>
using Element =
    std::enable_if_t<std::is_lvalue_reference_v<Container>,
                     std::remove_pointer_t<decltype(std::data(std::declval<Container>()))>>;

template <class T, class... Lengths> mlc_array array_of(const T *data, Lengths... lengths) {
    static_assert(sizeof...(lengths) >= 1 && sizeof...(lengths) <= MLC_MAX_RANK);
    const int64_t shape[] = {static_cast<int64_t>(lengths)...};
    return mlc_array_of(data, type_of<T>(), sizeof...(lengths), shape);
}

} // namespace detail

/* ---- Views, which borrow memory and so are never made of a temporary container --------------- */

/* An array to read, or by default none. A container stands for a vector. */
class View {
  public:
    View() = default;
    View(const mlc_array &array) : array_(array) {
    }
    template <class Container, class = detail::Element<Container>>
    View(Container &&values) : array_(detail::array_of(std::data(values), std::size(values))) {
    }
    const mlc_array *get() const noexcept {
        return array_ ? &*array_ : nullptr;
    }

  private:
    std::optional<mlc_array> array_;
};

/* An array to write. */
class Output : public View {
  public:
    Output(const mlc_array &array) : View(array) {
    }
    template <class Container,
              class = std::enable_if_t<!std::is_const_v<detail::Element<Container>>>>
    Output(Container &&values) : View(values) {
    }
};

/* A row-major array of this shape: an Output, unless its elements are const. */
template <class T, class... Lengths> auto view(T *data, Lengths... shape) {
    return std::conditional_t<std::is_const_v<T>, View, Output>(detail::array_of(data, shape...));
}

/* A container as [size / columns, columns]. */
template <class Container, class Count, class = detail::Element<Container>>
auto matrix(Container &&values, Count columns) {
    const size_t size = std::size(values), width = static_cast<size_t>(columns);
    detail::require(columns > 0 && size % width == 0, "the values do not fill whole rows");
    return view(std::data(values), size / width, width);
}

/* A container as [1, size]. */
template <class Container, class = detail::Element<Container>> auto row(Container &&values) {
    return view(std::data(values), 1, std::size(values));
}

/* ---- Datasets -------------------------------------------------------------------------------- */

/* Borrows its arrays, which must stay where they are while it or a subset of it is used. */
class Dataset : public detail::Handle<mlc_dataset, mlc_dataset_free> {
  public:
    /* Gives the chunk of this index, or nothing after the last. */
    using Source = std::function<std::optional<Dataset>(int64_t index)>;

    Dataset() = default;
    Dataset(const View &x, const View &y = {}) {
        call(mlc_dataset_new, out(), x.get(), y.get());
    }
    static Dataset sparse(const View &starts, const View &indices, const View &values,
                          int64_t columns, const View &y = {}) {
        Dataset made;
        call(mlc_dataset_new_sparse, made.out(), starts.get(), indices.get(), values.get(), columns,
             y.get());
        return made;
    }
    static Dataset stream(Source source) {
        Dataset made;
        made.source_ = std::make_unique<Source>(std::move(source));
        call(mlc_dataset_new_stream, made.out(), fetch, made.source_.get());
        return made;
    }

    Dataset subset(const View &numbers) const {
        Dataset made;
        call(mlc_dataset_new_subset, made.out(), get(), numbers.get());
        return made;
    }
    /* The training rows and the test rows. */
    std::pair<Dataset, Dataset> split(const std::string &options = "") const {
        Dataset train, test;
        call(mlc_dataset_split, train.out(), nullptr, test.out(), get(), options.c_str());
        return {std::move(train), std::move(test)};
    }

    void set_weights(const View &weights) {
        call(mlc_dataset_set_weights, get(), weights.get());
    }
    void set_groups(const View &groups) {
        call(mlc_dataset_set_groups, get(), groups.get());
    }
    void set_lengths(const View &lengths) {
        call(mlc_dataset_set_lengths, get(), lengths.get());
    }
    void set_target_lengths(const View &lengths) {
        call(mlc_dataset_set_target_lengths, get(), lengths.get());
    }
    void set_classes(const View &labels) {
        call(mlc_dataset_set_classes, get(), labels.get());
    }
    void set_column_names(const std::vector<std::string> &names) {
        set_names(mlc_dataset_set_column_names, names);
    }
    void set_class_names(const std::vector<std::string> &names) {
        set_names(mlc_dataset_set_class_names, names);
    }

    int64_t rows() const {
        return mlc_dataset_rows(get());
    }
    int64_t columns() const {
        return mlc_dataset_columns(get());
    }

  private:
    static mlc_status fetch(mlc_dataset **chunk, int64_t index, void *source, mlc_error *) {
        const bool went_well = detail::shield([&] {
            if (std::optional<Dataset> made = (*static_cast<Source *>(source))(index)) {
                detail::require(bool(*made), "a chunk is an empty handle");
                *chunk = made->release();
            }
        });
        return went_well ? MLC_OK : MLC_ERROR_STATE;
    }
    template <class Set> void set_names(Set set, const std::vector<std::string> &names) {
        std::vector<const char *> texts;
        texts.reserve(names.size());
        for (const std::string &name : names)
            texts.push_back(name.c_str());
        call(set, get(), texts.data(), static_cast<int64_t>(texts.size()));
    }

    std::unique_ptr<Source> source_;
};

/* ---- Models ---------------------------------------------------------------------------------- */

template <class T> struct Tensor {
    std::vector<int64_t> shape;
    std::vector<T> values; /* row-major */
};

/* A copy is a clone, and shares only the callback. */
class Model : public detail::Handle<mlc_model, mlc_model_free> {
  public:
    /* Returns whether the fit should go on. */
    using Callback = std::function<bool(const mlc_progress &)>;

    Model() = default;
    explicit Model(const std::string &kind, const std::string &options = "") {
        call(mlc_model_new, out(), kind.c_str(), options.c_str());
    }
    Model(const Model &other) : Model() {
        callback_ = other.callback_;
        if (other)
            call(mlc_model_clone, out(), other.get());
    }
    Model &operator=(const Model &other) {
        return *this = Model(other);
    }
    Model(Model &&) = default;
    Model &operator=(Model &&) = default;

    Model &add(const std::string &name, const std::string &options = "") {
        return change(mlc_model_add, name.c_str(), options.c_str());
    }
    Model &set(const std::string &options) {
        return change(mlc_model_set, options.c_str());
    }
    Model &set(const std::string &key, double value) {
        return change(mlc_model_set_number, key.c_str(), value);
    }
    Model &set_callback(Callback callback) {
        auto kept = callback ? std::make_shared<Callback>(std::move(callback)) : nullptr;
        change(mlc_model_set_callback, kept ? notify : nullptr, kept.get());
        callback_ = std::move(kept);
        return *this;
    }
    Model &build(const std::vector<int64_t> &shape) {
        return change(mlc_model_build, static_cast<int32_t>(shape.size()), shape.data());
    }

    Model &fit(const Dataset &train) {
        return change(mlc_model_fit, train.get(), nullptr);
    }
    Model &fit(const Dataset &train, const Dataset &validation) {
        detail::require(bool(validation), "the validation rows are an empty handle");
        return change(mlc_model_fit, train.get(), validation.get());
    }
    Model &partial_fit(const Dataset &train) {
        return change(mlc_model_partial_fit, train.get());
    }

    /* Into the caller's memory, or a new row-major vector. */
    void predict(const Dataset &rows, const Output &output) const {
        call(mlc_model_predict, get(), rows.get(), output.get());
    }
    void predict_proba(const Dataset &rows, const Output &output) const {
        call(mlc_model_predict_proba, get(), rows.get(), output.get());
    }
    void predict_scores(const Dataset &rows, const Output &output) const {
        call(mlc_model_predict_scores, get(), rows.get(), output.get());
    }
    template <class T = double> std::vector<T> predict(const Dataset &rows) const {
        return table<T>(mlc_model_predict, rows, mlc_model_classes(get(), nullptr) ? 1 : outputs());
    }
    template <class T = double> std::vector<T> predict_proba(const Dataset &rows) const {
        return table<T>(mlc_model_predict_proba, rows, std::max<int64_t>(outputs(), 2));
    }
    template <class T = double> std::vector<T> predict_scores(const Dataset &rows) const {
        return table<T>(mlc_model_predict_scores, rows, outputs());
    }
    /* Each row's labels, under loss=ctc. */
    std::vector<std::vector<int64_t>> decode(const Dataset &rows,
                                             const std::string &options = "") const {
        const int64_t count = mlc_dataset_rows(rows.get());
        const int64_t room =
            std::max<int64_t>(mlc_model_positions(get(), mlc_dataset_columns(rows.get())), 1);
        std::vector<int64_t> labels(static_cast<size_t>(count * room)),
            lengths(static_cast<size_t>(count));
        const mlc_array table = mlc_matrix_i64(labels.data(), count, room),
                        counts = mlc_vector_i64(lengths.data(), count);
        call(mlc_model_decode, get(), rows.get(), options.c_str(), &table, &counts);
        std::vector<std::vector<int64_t>> sequences;
        for (const int64_t length : lengths) {
            const int64_t *first = labels.data() + sequences.size() * static_cast<size_t>(room);
            sequences.emplace_back(first, first + length);
        }
        return sequences;
    }
    /* By the model's usual metric, unless one is named. */
    double score(const Dataset &rows, const std::string &metric = "") const {
        double value = 0;
        call(mlc_model_score, get(), rows.get(), metric.empty() ? nullptr : metric.c_str(), &value);
        return value;
    }

    int64_t outputs() const {
        return mlc_model_outputs(get());
    }
    std::vector<int64_t> classes() const {
        return detail::series<int64_t>(mlc_model_classes, get());
    }
    /* Empty if the class has no name. */
    std::string class_name(int64_t label) const {
        const char *name = mlc_model_class_name(get(), label);
        return name ? name : "";
    }
    std::string description_json() const {
        return detail::json(mlc_model_description_json, get());
    }

    std::vector<std::string> tensor_names() const {
        std::vector<std::string> names;
        for (int64_t i = 0; i < mlc_model_tensor_count(get()); i++) {
            const char *name = nullptr;
            call(mlc_model_tensor_info, get(), i, &name, nullptr);
            names.emplace_back(name);
        }
        return names;
    }
    template <class T = double> Tensor<T> tensor(const std::string &name) const {
        const std::vector<std::string> names = tensor_names();
        const auto found = std::find(names.begin(), names.end(), name);
        mlc_array layout{}; /* for an unknown name, which mlc_model_get_tensor explains */
        if (found != names.end())
            call(mlc_model_tensor_info, get(), found - names.begin(), nullptr, &layout);
        Tensor<T> copy = room_for<T>(layout);
        call(mlc_model_get_tensor, get(), name.c_str(), &layout);
        return copy;
    }
    Model &set_tensor(const std::string &name, const View &values) {
        return change(mlc_model_set_tensor, name.c_str(), values.get());
    }

    std::string summary_json() const {
        return detail::json(mlc_model_summary_json, get());
    }
    template <class T = double>
    Tensor<T> activations(const std::string &layer, const Dataset &rows) const {
        mlc_array layout{};
        call(mlc_model_layer_info, get(), layer.c_str(), rows.get(), &layout);
        Tensor<T> result = room_for<T>(layout);
        call(mlc_model_activations, get(), layer.c_str(), rows.get(), &layout);
        return result;
    }
    /* In these two, an empty `layer` stands for the scores. */
    template <class T = double>
    std::vector<T> input_gradient(const std::string &layer, int64_t unit,
                                  const Dataset &rows) const {
        std::vector<T> values(static_cast<size_t>(rows.rows() * rows.columns()));
        call(mlc_model_input_gradient, get(), layer.empty() ? nullptr : layer.c_str(), unit,
             rows.get(), view(values.data(), rows.rows(), rows.columns()).get());
        return values;
    }
    /* Returns the score. */
    double maximize(const std::string &layer, int64_t unit, const Dataset &examples,
                    const std::string &options, const Output &x) const {
        double value = 0;
        call(mlc_model_maximize, get(), layer.empty() ? nullptr : layer.c_str(), unit,
             examples.get(), options.c_str(), x.get(), &value);
        return value;
    }

    mlc_stop stop() const {
        return mlc_model_stop(get());
    }
    double report(const std::string &key) const {
        return mlc_model_report_number(get(), key.c_str());
    }
    std::vector<double> history(const std::string &key = "loss") const {
        return detail::series<double>(mlc_model_history, get(), key.c_str());
    }
    std::string report_json() const {
        return detail::json(mlc_model_report_json, get());
    }

    void save(const std::string &path) const {
        call(mlc_model_save, get(), path.c_str());
    }
    void save_checkpoint(const std::string &path) const {
        call(mlc_model_save_checkpoint, get(), path.c_str());
    }
    std::string save_memory(bool is_checkpoint = false) const {
        detail::Handle<void, mlc_free> bytes;
        int64_t size = 0;
        call(mlc_model_save_memory, get(), is_checkpoint, bytes.out(), &size);
        return {static_cast<const char *>(bytes.get()), static_cast<size_t>(size)};
    }
    static Model load(const std::string &path) {
        Model made;
        call(mlc_model_load, made.out(), path.c_str());
        return made;
    }
    static Model load_memory(const void *bytes, size_t size) {
        Model made;
        call(mlc_model_load_memory, made.out(), bytes, static_cast<int64_t>(size));
        return made;
    }
    Model &import_pytorch(const std::string &path, const std::string &modules = "") {
        return change(mlc_model_import_pytorch, path.c_str(), modules.c_str());
    }

  private:
    friend class Study;

    static int notify(const mlc_progress *progress, void *callback) {
        bool goes_on = false;
        detail::shield([&] { goes_on = (*static_cast<Callback *>(callback))(*progress); });
        return !goes_on;
    }
    template <class Verb, class... Arguments> Model &change(Verb verb, Arguments... arguments) {
        call(verb, get(), arguments...);
        return *this;
    }
    /* Points `layout` at the result. */
    template <class T> static Tensor<T> room_for(mlc_array &layout) {
        Tensor<T> room{{layout.shape, layout.shape + layout.rank},
                       std::vector<T>(static_cast<size_t>(layout.shape[0] * layout.strides[0]))};
        layout = mlc_array_of(room.values.data(), detail::type_of<T>(), layout.rank, layout.shape);
        return room;
    }
    template <class T, class Verb>
    std::vector<T> table(Verb verb, const Dataset &rows, int64_t columns) const {
        columns *= mlc_model_positions(get(), mlc_dataset_columns(rows.get()));
        std::vector<T> values(static_cast<size_t>(rows.rows() * columns));
        call(verb, get(), rows.get(), view(values.data(), rows.rows(), columns).get());
        return values;
    }

    std::shared_ptr<Callback> callback_;
};

/* For one thread at a time. A copy shares the weights, and serves another thread. */
class Predictor : public detail::Handle<mlc_predictor, mlc_predictor_free> {
  public:
    Predictor() = default;
    explicit Predictor(const Model &model) {
        call(mlc_predictor_new, out(), model.get());
    }
    Predictor(const Predictor &other) : Predictor() {
        if (other)
            call(mlc_predictor_clone, out(), other.get());
    }
    Predictor &operator=(const Predictor &other) {
        return *this = Predictor(other);
    }
    Predictor(Predictor &&) = default;
    Predictor &operator=(Predictor &&) = default;

    /* One that keeps the state of a sequence between calls, until `reset`. */
    static Predictor stepping(const Model &model) {
        Predictor made;
        call(mlc_predictor_new_stepping, made.out(), model.get());
        return made;
    }
    void reset() {
        mlc_predictor_reset(get());
    }

    void predict(const View &x, const Output &output) {
        call(mlc_predictor_predict, get(), x.get(), output.get());
    }
    void predict_proba(const View &x, const Output &output) {
        call(mlc_predictor_predict_proba, get(), x.get(), output.get());
    }
    void predict_scores(const View &x, const Output &output) {
        call(mlc_predictor_predict_scores, get(), x.get(), output.get());
    }
    /* The label, or the single value, for the one row in a container. */
    template <class T = double, class Container> T predict_row(const Container &values) {
        T answer{};
        predict(row(values), view(&answer, 1));
        return answer;
    }
};

/* ---- Evaluation ------------------------------------------------------------------------------ */

inline double metric(const std::string &name, const View &truth, const View &predicted,
                     const View &weights = {}, const View &classes = {}) {
    double value = 0;
    call(mlc_metric, &value, name.c_str(), truth.get(), predicted.get(), weights.get(),
         classes.get());
    return value;
}

class Study : public detail::Handle<mlc_study, mlc_study_free> {
  public:
    static Study cross_validate(const Model &model, const Dataset &rows,
                                const std::string &options = "") {
        return of(mlc_model_cross_validate, model.get(), rows.get(), options.c_str());
    }
    static Study validation_curve(const Model &model, const Dataset &rows, const std::string &space,
                                  const std::string &options = "") {
        return of(mlc_model_validation_curve, model.get(), rows.get(), space.c_str(),
                  options.c_str());
    }
    static Study learning_curve(const Model &model, const Dataset &rows,
                                const std::string &options = "") {
        return of(mlc_model_learning_curve, model.get(), rows.get(), options.c_str());
    }
    /* The study, and its winner fitted on all rows. */
    static std::pair<Study, Model> search(const Model &model, const Dataset &rows,
                                          const std::string &space,
                                          const std::string &options = "") {
        Model best;
        best.callback_ = model.callback_;
        Study study = of(mlc_model_search, best.out(), model.get(), rows.get(), space.c_str(),
                         options.c_str());
        return {std::move(study), std::move(best)};
    }

    int64_t best() const {
        return mlc_study_best(get());
    }
    std::string options(int64_t candidate) const {
        const char *text = mlc_study_options(get(), candidate);
        detail::require(text, "the study has no such candidate");
        return text;
    }
    std::vector<double> values(const std::string &key) const {
        return detail::series<double>(mlc_study_values, get(), key.c_str());
    }
    std::string json() const {
        return detail::json(mlc_study_json, get());
    }

  private:
    template <class Verb, class... Arguments> static Study of(Verb verb, Arguments... arguments) {
        Study made;
        call(verb, made.out(), arguments...);
        return made;
    }
};

/* ---- The optimizer module -------------------------------------------------------------------- */

class Optimizer : public detail::Handle<mlc_optimizer, mlc_optimizer_free> {
  public:
    /* Returns the value at x[count], and writes gradient[count]. */
    using Objective = std::function<double(const double *x, double *gradient)>;

    Optimizer() = default;
    Optimizer(const std::string &name, const std::string &options, size_t count) : count_(count) {
        call(mlc_optimizer_new, out(), name.c_str(), options.c_str(), static_cast<int64_t>(count));
    }

    void set(const std::string &key, double value) {
        call(mlc_optimizer_set_number, get(), key.c_str(), value);
    }
    double learning_rate() const {
        return mlc_optimizer_learning_rate(get());
    }
    /* Both are containers of `count` floats, or of doubles. */
    template <class Weights, class Gradient> void step(Weights &weights, const Gradient &gradient) {
        if constexpr (std::is_same_v<detail::Element<Weights &>, float>)
            call(mlc_optimizer_step_f32, get(), checked(weights), checked(gradient));
        else
            call(mlc_optimizer_step_f64, get(), checked(weights), checked(gradient));
    }
    template <class Container> mlc_minimum minimize(Objective objective, Container &x) {
        mlc_minimum minimum{};
        call(mlc_optimizer_minimize, get(), evaluate, &objective, checked(x), &minimum);
        return minimum;
    }

  private:
    static int evaluate(const double *x, int64_t, double *value, double *gradient, void *function) {
        return !detail::shield(
            [&] { *value = (*static_cast<Objective *>(function))(x, gradient); });
    }
    template <class Container> auto checked(Container &values) const {
        detail::require(std::size(values) == count_,
                        "a vector's size is not the optimizer's count");
        return std::data(values);
    }

    size_t count_ = 0;
};

} // namespace mlcore

#endif
