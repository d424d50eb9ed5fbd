/* Reading Fashion-MNIST, for the examples that use it. */
#ifndef EXAMPLES_CLOTHES_H
#define EXAMPLES_CLOTHES_H

#include <mlcore/mlcore.h>

/* The arrays, and the dataset that borrows them. The images stay bytes: the model scales them. */
typedef struct {
    mlc_array images, labels;
    mlc_dataset *rows;
} clothes;

/* `part` is "train" or "t10k". As in the library, 0 is success and a failure fills `error`. */
int read_clothes(clothes *data, const char *folder, const char *part, mlc_error *error);
void free_clothes(clothes *data);

#endif
