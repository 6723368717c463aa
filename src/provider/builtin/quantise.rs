//! Turns published weights into one quantised GGUF file, in the formats that this processor multiplies fastest.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, QTensor, gguf_file};
use candle_core::safetensors::MmapedSafetensors;
use rayon::prelude::*;

use super::Watcher;
use super::error::InstallError;
use super::network::{Config, EMBEDDINGS, OUTPUT};
use crate::provider::Preparing;

pub fn convert(
    originals: &[PathBuf],
    config: &Config,
    destination: &Path,
    watcher: &Watcher<'_>,
) -> Result<(), InstallError> {
    let wanted = config.tensors();
    let total = wanted.iter().map(|(_, shape)| weight_count(shape)).sum();
    let done = AtomicU64::new(0);
    watcher.report(Preparing::Quantising { done: 0, total })?;
    let tensors = wanted.par_iter().map(|(name, shape)| {
        let tensor = quantise(originals, name, shape).context("cannot read the model's weights")?;
        done.fetch_add(weight_count(shape), Ordering::Relaxed);
        watcher.report(Preparing::Quantising { done: done.load(Ordering::Relaxed), total })?;
        Ok(tensor)
    });
    let tensors: Vec<QTensor> = tensors.collect::<Result<_>>()?;

    let named: Vec<(&str, &QTensor)> = wanted.iter().map(|(name, _)| name.as_str()).zip(&tensors).collect();
    let mut output = BufWriter::new(File::create(destination)?);
    gguf_file::write(&mut output, &[], &named).map_err(|error| match error {
        candle_core::Error::Io(cause) => InstallError::Cache(cause),
        other => anyhow!(other).into(),
    })?;
    Ok(output.into_inner().map_err(|error| error.into_error())?.sync_all()?)
}

fn weight_count(shape: &[usize]) -> u64 {
    shape.iter().map(|&length| length as u64).product()
}

fn quantise(originals: &[PathBuf], name: &str, shape: &[usize]) -> Result<QTensor> {
    // Mapped afresh for each tensor, so that what has been read does not pile up in memory.
    // SAFETY: the map lives for one copy, and nothing here writes to these files.
    let tensor = unsafe { MmapedSafetensors::multi(originals) }?.load(name, &Device::Cpu)?;
    ensure!(tensor.dims() == shape, "{name} has the shape {:?}, but config.json implies {shape:?}", tensor.dims());
    ensure!(tensor.dtype().is_float(), "{name} is already quantised; use the model's original weights");
    Ok(QTensor::quantize(&tensor, format_for(name, shape))?)
}

fn format_for(name: &str, shape: &[usize]) -> GgmlDType {
    let &[_, columns] = shape else { return GgmlDType::F32 };
    if !columns.is_multiple_of(GgmlDType::Q6K.block_size()) {
        GgmlDType::Q8_0
    } else if name == EMBEDDINGS || name == OUTPUT {
        // These only ever meet one row at a time, and at that Q6_K is the fastest.
        GgmlDType::Q6K
    } else if has_fast_bytes() {
        // As fast as Q4_K with a fourteenth of its rounding error, and six times quicker to make.
        GgmlDType::Q8_0
    } else if name.contains("v_proj") {
        GgmlDType::Q6K
    } else {
        GgmlDType::Q4K
    }
}

/// Whether candle has a tiled kernel for 8-bit weights here. On x86 that takes VNNI.
fn has_fast_bytes() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni");
    #[cfg(not(target_arch = "x86_64"))]
    true
}
