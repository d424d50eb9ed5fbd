/* What all layers share: their common options, and how their outputs are cut. */
#include "layers/catalog.h"

#include <string.h>

typedef struct {
    mlc_text name, activation, from;
} common;

const mlc_option mlc_layer_options[] = {
    MLC_TEXT(common, name, "auto",
             "Letters, digits and _, for `from` and the tensors; auto numbers each kind: dense1."),
    {0},
};

const mlc_option mlc_activation_options[] = {
    MLC_TEXT(common, activation, "identity", "The name of an activation for the output."),
    {0},
};

const mlc_option mlc_join_options[] = {
    MLC_TEXT(common, from, "",
             "Up to 7 earlier layers, with commas between; `input` is the network's input."),
    {0},
};

static size_t find_layer(const mlc_layer *layers, size_t count, mlc_text name) {
    size_t place = 0;
    while (place < count && !mlc_text_is(name, layers[place].name))
        place++;
    return place;
}

static mlc_status give_name(mlc_layer *layers, size_t count, mlc_text name, mlc_error *error) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    mlc_layer *layer = &layers[count];
    if (mlc_text_is(name, "auto")) {
        size_t number = 1;
        for (size_t i = 0; i < count; i++)
            number += layers[i].type == layer->type;
        mlc_format(layer->name, sizeof layer->name, "%s%zu", layer->type->component.name, number);
    } else if (name.length >= sizeof layer->name || strspn(name.start, letters) < name.length) {
        return MLC_FAIL(error, MLC_ERROR_OPTION,
                        "name=%.*s: expected up to %zu letters, digits and _", MLC_SHOW(name),
                        sizeof layer->name - 1);
    } else {
        memcpy(layer->name, name.start, name.length);
    }
    if (find_layer(layers, count, mlc_text_of(layer->name)) < count)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "the name %s is taken", layer->name);
    return MLC_OK;
}

static mlc_status join(mlc_layer *layers, size_t count, mlc_text from, mlc_error *error) {
    mlc_layer *layer = &layers[count];
    if (!from.length)
        return MLC_FAIL(error, MLC_ERROR_OPTION, "option from must name an earlier layer");
    while (from.length) {
        const mlc_text name = mlc_text_cut(&from, ',');
        const size_t place = find_layer(layers, count, name);
        if (place == count) {
            char names[sizeof error->message] = "";
            for (size_t i = 0; i < count; i++)
                mlc_append(names, sizeof names, " %s", layers[i].name);
            return MLC_FAIL(error, MLC_ERROR_OPTION, "from=%.*s: expected one of:%s",
                            MLC_SHOW(name), names);
        }
        if (layer->input_count == MLC_MAX_INPUTS)
            return MLC_FAIL(error, MLC_ERROR_OPTION, "from names more than %d layers",
                            MLC_MAX_INPUTS - 1);
        layer->inputs[layer->input_count++] = place;
    }
    return MLC_OK;
}

mlc_status mlc_layer_describe(mlc_layer *layers, size_t count, const mlc_layer_type *type,
                              const char *text, mlc_error *error) {
    mlc_layer *layer = &layers[count];
    *layer = (mlc_layer){.type = type, .inputs = {count - 1}, .input_count = 1};
    const mlc_component *const *activations = mlc_catalog_for(MLC_FLOAT64)->activations;
    const mlc_component *activation = activations[0];
    common given = {0};
    mlc_options options;
    MLC_TRY(mlc_options_parse(&options, text, NULL, error));
    MLC_TRY(mlc_options_read(&options, type->component.options, &layer->settings, error));
    MLC_TRY(mlc_options_read(&options, mlc_layer_options, &given, error));
    if (type->activates) {
        MLC_TRY(mlc_options_read(&options, mlc_activation_options, &given, error));
        MLC_TRY(mlc_options_choose(&options, "activation", given.activation, activations,
                                   &activation, &layer->activation_settings, error));
    }
    if (type->joins)
        MLC_TRY(mlc_options_read(&options, mlc_join_options, &given, error));
    MLC_TRY(mlc_options_finish(&options, error));
    layer->activation = (const mlc_activation *)activation;
    MLC_TRY(give_name(layers, count, given.name, error));
    return type->joins ? join(layers, count, given.from, error) : MLC_OK;
}

mlc_region mlc_region_of(const mlc_layer *layer, size_t rows, mlc_share share) {
    const size_t width = layer->shape.size;
    /* Columns, where there are enough: each thread then keeps to its own weights. */
    if (layer->cutting == MLC_CUT_COLUMNS ||
        (layer->cutting == MLC_CUT_ANYWHERE && !layer->grid.rank &&
         width >= 2 * MLC_PAD * share.count))
        return (mlc_region){{0, rows}, mlc_cut(width, MLC_PAD, share.index, share.count)};
    return (mlc_region){mlc_cut(rows, 1, share.index, share.count), {0, width}};
}

mlc_form_text mlc_layer_form(const mlc_layer *layer) {
    mlc_form_text form = {"["};
    for (size_t axis = 0; axis < layer->grid.rank; axis++)
        mlc_append(form.text, sizeof form.text, "%zu, ", layer->grid.extent[axis]);
    for (size_t axis = 0; axis < layer->shape.rank; axis++)
        mlc_append(form.text, sizeof form.text, "%zu%s", layer->shape.extent[axis],
                   axis + 1 < layer->shape.rank ? ", " : "]");
    return form;
}
