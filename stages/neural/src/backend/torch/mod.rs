//! The `torch` backend: libtorch's operations and gradients, on a GPU or on its CPU device.
//!
//! Every tensor has a leading dimension of folds that networks do not see, so one launch serves them all. Folds are
//! padded to the largest one's rows and columns. Every tensor is made by [`Layout::upload`] or from one that was, so
//! none can be left on the host but a [`number`]. Only tch's fallible calls are used, so that running out of memory is
//! an error.

mod groups;
mod layout;
mod operations;
mod pass;
mod train;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow, ensure};
use foldwise_api::{Device, Matrix};
use tch::{TchError, Tensor};

use self::layout::Layout;
use self::pass::Frozen;
pub use self::train::TorchStack;
use super::{Model, OutOfMemory, Scorer};

type Torch<T> = Result<T, TchError>;

pub fn cuda_devices() -> usize {
    tch::Cuda::device_count().max(0) as usize
}

fn torch_device(device: Device) -> Result<tch::Device> {
    let Device::Cuda(index) = device else { return Ok(tch::Device::Cpu) };
    ensure!(index < cuda_devices(), "there is no device `{device}`: {} GPUs are visible", cuda_devices());
    Ok(tch::Device::Cuda(index))
}

/// Runs libtorch calls on this thread alone, and turns their error into one for users.
fn run<T>(calls: impl FnOnce() -> Torch<T>) -> Result<T> {
    tch::set_num_threads(1);
    // A fallible call that takes a `Scalar` still panics when it fails: dropping the scalar unwraps the pending error.
    let result = catch_unwind(AssertUnwindSafe(calls)).unwrap_or_else(|panic| match panic.downcast_ref::<String>() {
        Some(text) if text.contains("Torch(") => Err(TchError::Torch(text.replace("\\n", "\n"))),
        _ => resume_unwind(panic),
    });
    result.map_err(|error| {
        let text = error.to_string();
        if ["out of memory", "can't allocate memory", "ALLOC_FAILED"].iter().any(|sign| text.contains(sign)) {
            return anyhow!(OutOfMemory);
        }
        // The other lines are a C++ backtrace.
        anyhow!("{}", text.lines().next().unwrap_or_default())
    })
}

/// A number that elementwise operations take on any device. Those with large results use it in place of a `Scalar`,
/// whose panic (see [`run`]) would be printed.
fn number<T: tch::kind::Element>(value: T) -> Torch<Tensor> {
    Tensor::f_from_slice(&[value])?.f_squeeze()
}

/// Waits for the device.
fn download(tensor: &Tensor) -> Torch<Vec<f32>> {
    let mut values = vec![0.0; tensor.numel()];
    let count = values.len();
    tensor.f_to_device(tch::Device::Cpu)?.f_contiguous()?.f_copy_data(&mut values, count)?;
    Ok(values)
}

pub struct TorchScorer(Mutex<(Layout, Frozen)>);

impl TorchScorer {
    pub fn new(device: Device, model: Arc<Model>, parameters: &[f32], temperature: f32) -> Result<Self> {
        let device = torch_device(device)?;
        run(|| {
            let mut layout = Layout::new(device, vec![model])?;
            let parameters = layout.pack(&[parameters])?;
            let frozen = Frozen::new(&mut layout, &parameters, temperature)?;
            Ok(Self(Mutex::new((layout, frozen))))
        })
    }
}

impl Scorer for TorchScorer {
    fn logits(&self, inputs: &Matrix<f32>) -> Result<Vec<f32>> {
        let (layout, frozen) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Passes all have one size, so that a row meets the same kernels whatever it is scored with.
        let rows = layout.rows_per_pass();
        run(|| {
            let mut logits = Vec::new();
            for pass in inputs.values.chunks(rows * inputs.columns) {
                let mut padded = pass.to_vec();
                padded.resize(rows * inputs.columns, 0.0);
                let padded = layout.upload(&padded, &[1, rows, inputs.columns])?;
                logits.extend(download(&frozen.logits(layout, &padded)?)?);
            }
            logits.truncate(inputs.rows * layout.classes());
            Ok(logits)
        })
    }
}
