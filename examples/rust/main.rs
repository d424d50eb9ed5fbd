//! Trains, saves, loads and predicts from Rust, with no crates. From the checkout:
//!
//!     rustc --edition 2021 examples/rust/main.rs -L build -o build/rust
//!     LD_LIBRARY_PATH=build build/rust model.safetensors
use std::ffi::{c_void, CStr, CString};
use std::os::raw::{c_char, c_int};
use std::ptr::{null, null_mut};

const MLC_F64: i32 = 2;

#[repr(C)]
struct Array {
    data: *mut c_void,
    element_type: i32,
    rank: i32,
    shape: [i64; 6],
    strides: [i64; 6],
}

#[repr(C)]
struct Error {
    status: i32,
    message: [c_char; 508],
}

type Raw = *mut c_void;
type Text = *const c_char;

#[link(name = "mlcore")]
extern "C" {
    fn mlc_dataset_new(out: &mut Raw, x: &Array, y: *const Array, error: &mut Error) -> c_int;
    fn mlc_dataset_free(dataset: Raw);
    fn mlc_model_new(out: &mut Raw, kind: Text, options: Text, error: &mut Error) -> c_int;
    fn mlc_model_free(model: Raw);
    fn mlc_model_fit(model: Raw, train: Raw, validation: Raw, error: &mut Error) -> c_int;
    fn mlc_model_predict(model: Raw, rows: Raw, output: &Array, error: &mut Error) -> c_int;
    fn mlc_model_save(model: Raw, path: Text, error: &mut Error) -> c_int;
    fn mlc_model_load(out: &mut Raw, path: Text, error: &mut Error) -> c_int;
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Lends an error to a call, and turns a failure into its message.
fn check(call: impl FnOnce(&mut Error) -> c_int) -> Result<()> {
    let mut error = Error { status: 0, message: [0; 508] };
    match call(&mut error) {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(error.message.as_ptr()) }.to_string_lossy().into()),
    }
}

/// A row-major view.
fn matrix(data: *const f64, rows: usize, columns: usize) -> Array {
    let shape = [rows as i64, columns as i64, 0, 0, 0, 0];
    let strides = [columns as i64, 1, 0, 0, 0, 0];
    Array { data: data as *mut c_void, element_type: MLC_F64, rank: 2, shape, strides }
}

/// The lifetime keeps the arrays alive and unchanged for as long as the library borrows them.
struct Dataset<'a> {
    raw: Raw,
    rows: usize,
    borrowed: std::marker::PhantomData<&'a f64>,
}

impl<'a> Dataset<'a> {
    fn new<const COLUMNS: usize>(x: &'a [[f64; COLUMNS]], y: Option<&'a [f64]>) -> Result<Self> {
        let (mut raw, rows) = (null_mut(), x.len());
        let x = matrix(x.as_ptr().cast(), rows, COLUMNS);
        let y = y.map(|y| matrix(y.as_ptr(), y.len(), 1));
        let y = y.as_ref().map_or(null(), |y| y as *const Array);
        check(|error| unsafe { mlc_dataset_new(&mut raw, &x, y, error) })?;
        Ok(Self { raw, rows, borrowed: Default::default() })
    }
}

impl Drop for Dataset<'_> {
    fn drop(&mut self) {
        unsafe { mlc_dataset_free(self.raw) }
    }
}

struct Model(Raw);

impl Model {
    fn new(kind: &str, options: &str) -> Result<Self> {
        let (mut raw, kind, options) = (null_mut(), CString::new(kind)?, CString::new(options)?);
        check(|error| unsafe { mlc_model_new(&mut raw, kind.as_ptr(), options.as_ptr(), error) })?;
        Ok(Self(raw))
    }

    fn load(path: &str) -> Result<Self> {
        let (mut raw, path) = (null_mut(), CString::new(path)?);
        check(|error| unsafe { mlc_model_load(&mut raw, path.as_ptr(), error) })?;
        Ok(Self(raw))
    }

    fn save(&self, path: &str) -> Result<()> {
        let path = CString::new(path)?;
        check(|error| unsafe { mlc_model_save(self.0, path.as_ptr(), error) })
    }

    fn fit(&mut self, train: &Dataset) -> Result<()> {
        check(|error| unsafe { mlc_model_fit(self.0, train.raw, null_mut(), error) })
    }

    /// One value or label for each row.
    fn predict(&self, data: &Dataset) -> Result<Vec<f64>> {
        let mut values = vec![0.0; data.rows];
        let output = matrix(values.as_mut_ptr(), data.rows, 1);
        check(|error| unsafe { mlc_model_predict(self.0, data.raw, &output, error) })?;
        Ok(values)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        unsafe { mlc_model_free(self.0) }
    }
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("name the model file to write")?;
    let x = [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [2.0, 2.0]];
    let y = [1.0, 3.0, 4.0, 11.0]; // 1 + 2a + 3b

    let mut model = Model::new("linear", "l2=0")?;
    model.fit(&Dataset::new(&x, Some(&y))?)?;
    model.save(&path)?;

    let loaded = Model::load(&path)?;
    let values = loaded.predict(&Dataset::new(&[[10.0, 100.0], [1.0, 1.0]], None)?)?;
    println!("predicted {:.1} and {:.1}", values[0], values[1]);

    if let Err(error) = loaded.predict(&Dataset::new(&[[1.0, 2.0, 3.0]], None)?) {
        println!("refused: {error}");
    }
    Ok(())
}
