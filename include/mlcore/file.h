/* Model files: safetensors files that hold a whole model. docs/files.md gives the format. */
#ifndef MLCORE_FILE_H
#define MLCORE_FILE_H

#include <mlcore/model.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the model's description, transforms, weights, labels and report. The file is replaced in
 * one step, and is on the disk when the call returns. Threads may share the model.
 * MLC_ERROR_FILE: it could not be written; a file that was there is still whole. */
MLC_API mlc_status mlc_model_save(const mlc_model *model, const char *path, mlc_error *error);

/* The same with the training state, so that partial fits of the loaded model give the same bits as
 * those of this one. */
MLC_API mlc_status mlc_model_save_checkpoint(const mlc_model *model, const char *path,
                                             mlc_error *error);

/* The bytes of either file. The caller frees *bytes with mlc_free. */
MLC_API mlc_status mlc_model_save_memory(const mlc_model *model, int is_checkpoint, void **bytes,
                                         int64_t *size, mlc_error *error);

/* Make a new model, which keeps nothing of the file or the bytes.
 * MLC_ERROR_FILE: it cannot be read, is cut short or altered, or is of a later format. */
MLC_API mlc_status mlc_model_load(mlc_model **model, const char *path, mlc_error *error);
MLC_API mlc_status mlc_model_load_memory(mlc_model **model, const void *bytes, int64_t size,
                                         mlc_error *error);

/* Gives a built model the weights of a PyTorch state_dict in a safetensors file. `modules` names
 * each layer's module, as in "dense1=encoder.0 dense2=head", and may be NULL. A layer that it
 * leaves out takes the module of its own name, or else the next by number, as in an nn.Sequential.
 * "flatten1=channels_first" or "=channels_last" there says in what order PyTorch flattens.
 * MLC_ERROR_FILE: a tensor is missing, left over or of another shape. MLC_ERROR_DATA: one is not
 * finite. MLC_ERROR_OPTION: a layer is unknown, here or to PyTorch, or that order is. Nothing has
 * then changed. */
MLC_API mlc_status mlc_model_import_pytorch(mlc_model *model, const char *path, const char *modules,
                                            mlc_error *error);

#ifdef __cplusplus
}
#endif

#endif
