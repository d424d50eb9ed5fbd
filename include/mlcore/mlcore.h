/* mlcore: regression, classifiers and neural networks in C. This header includes all the others. */
#ifndef MLCORE_MLCORE_H
#define MLCORE_MLCORE_H

#include <mlcore/array.h>
#include <mlcore/ctc.h>
#include <mlcore/dataset.h>
#include <mlcore/error.h>
#include <mlcore/file.h>
#include <mlcore/idx.h>
#include <mlcore/inspect.h>
#include <mlcore/library.h>
#include <mlcore/libsvm.h>
#include <mlcore/metrics.h>
#include <mlcore/model.h>
#include <mlcore/optimizer.h>
#include <mlcore/predictor.h>
#include <mlcore/selection.h>
#include <mlcore/transform.h>
#include <mlcore/windows.h>

#endif
