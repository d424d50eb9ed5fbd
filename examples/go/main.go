// Trains, saves, loads and predicts from Go. From the checkout:
//
//	export CGO_CFLAGS=-I$PWD/include CGO_LDFLAGS=-L$PWD/build LD_LIBRARY_PATH=$PWD/build
//	go run examples/go/main.go model.safetensors
package main

// #cgo LDFLAGS: -lmlcore
// #include <mlcore/mlcore.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"fmt"
	"log"
	"os"
	"unsafe"
)

// check lends an error to a call, and turns a failure into its message.
func check(call func(*C.mlc_error) C.mlc_status) error {
	var failure C.mlc_error
	if call(&failure) == C.MLC_OK {
		return nil
	}
	return errors.New(C.GoString(&failure.message[0]))
}

// Matrix lies in C's memory. By cgo's rules C may not keep a pointer to Go's, as a dataset would,
// nor be passed one inside a struct, even for the length of a call.
type Matrix struct {
	Values []float64 // row-major
	view   C.mlc_array
}

func NewMatrix(rows, columns int, values ...float64) *Matrix {
	data := (*float64)(C.malloc(C.size_t(8 * rows * columns))) // cgo's malloc never returns nil
	view := C.mlc_matrix_f64((*C.double)(data), C.int64_t(rows), C.int64_t(columns))
	matrix := &Matrix{unsafe.Slice(data, rows*columns), view}
	copy(matrix.Values, values)
	return matrix
}

func (m *Matrix) Close() { C.free(m.view.data) }

type Model struct{ raw *C.mlc_model }

func NewModel(kind, options string) (model Model, err error) {
	name, text := C.CString(kind), C.CString(options)
	defer C.free(unsafe.Pointer(name))
	defer C.free(unsafe.Pointer(text))
	err = check(func(e *C.mlc_error) C.mlc_status { return C.mlc_model_new(&model.raw, name, text, e) })
	return model, err
}

func Load(path string) (model Model, err error) {
	text := C.CString(path)
	defer C.free(unsafe.Pointer(text))
	err = check(func(e *C.mlc_error) C.mlc_status { return C.mlc_model_load(&model.raw, text, e) })
	return model, err
}

func (m Model) Close() { C.mlc_model_free(m.raw) }

func (m Model) Save(path string) error {
	text := C.CString(path)
	defer C.free(unsafe.Pointer(text))
	return check(func(e *C.mlc_error) C.mlc_status { return C.mlc_model_save(m.raw, text, e) })
}

// withDataset makes a dataset for the length of one call.
func withDataset(x, y *C.mlc_array, call func(*C.mlc_dataset, *C.mlc_error) C.mlc_status) error {
	return check(func(e *C.mlc_error) C.mlc_status {
		var dataset *C.mlc_dataset
		if status := C.mlc_dataset_new(&dataset, x, y, e); status != C.MLC_OK {
			return status
		}
		defer C.mlc_dataset_free(dataset)
		return call(dataset, e)
	})
}

func (m Model) Fit(x, y *Matrix) error {
	return withDataset(&x.view, &y.view, func(train *C.mlc_dataset, e *C.mlc_error) C.mlc_status {
		return C.mlc_model_fit(m.raw, train, nil, e)
	})
}

func (m Model) Predict(x, output *Matrix) error {
	return withDataset(&x.view, nil, func(rows *C.mlc_dataset, e *C.mlc_error) C.mlc_status {
		return C.mlc_model_predict(m.raw, rows, &output.view, e)
	})
}

func train(path string) error {
	x, y := NewMatrix(4, 2, 0, 0, 1, 0, 0, 1, 2, 2), NewMatrix(4, 1, 1, 3, 4, 11) // 1 + 2a + 3b
	defer x.Close()
	defer y.Close()
	model, err := NewModel("linear", "l2=0")
	if err != nil {
		return err
	}
	defer model.Close()
	if err := model.Fit(x, y); err != nil {
		return err
	}
	return model.Save(path)
}

func predict(path string) error {
	x, tooWide := NewMatrix(2, 2, 10, 100, 1, 1), NewMatrix(2, 3, 1, 2, 3, 4, 5, 6)
	output := NewMatrix(2, 1)
	defer x.Close()
	defer tooWide.Close()
	defer output.Close()
	model, err := Load(path)
	if err != nil {
		return err
	}
	defer model.Close()
	if err := model.Predict(x, output); err != nil {
		return err
	}
	fmt.Printf("predicted %.1f and %.1f\n", output.Values[0], output.Values[1])

	if err := model.Predict(tooWide, output); err != nil {
		fmt.Println("refused:", err)
	}
	return nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name the model file to write")
	}
	if err := train(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	if err := predict(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
