//! Reads quantised weights so that memory holds them once.
//!
//! On first use candle rearranges a matrix for its fastest kernel, and keeps the original beside the copy. Here
//! the original is a mapping of the file, whose pages are given back after that first use.

use std::borrow::Cow;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use candle_core::quantized::{GgmlDType, QStorage, QTensor, QuantizedType, gguf_file};
use candle_core::{CpuStorage, DType, Device, Tensor};
use half::f16;
use memmap2::{Mmap, MmapOptions};

pub struct Weights {
    file: File,
    index: gguf_file::Content,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let index = gguf_file::Content::read(&mut BufReader::new(&file))?;
        Ok(Self { file, index })
    }

    pub fn vector(&self, name: &str) -> Result<Tensor> {
        Ok(self.map(name)?.0.dequantize(&Device::Cpu)?)
    }

    /// Already rearranged, so that the first request does not pay for it.
    pub fn matrix(&self, name: &str) -> Result<QTensor> {
        let (matrix, bytes) = self.map(name)?;
        let (_, columns) = matrix.shape().dims2()?;
        Tensor::ones((1, columns), DType::F32, &Device::Cpu)?.apply_op1_no_bwd(&matrix)?;
        // SAFETY: the mapping is read-only and backed by a file, so a page that is read again is the same.
        #[cfg(unix)]
        let _ = unsafe { bytes.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        drop(bytes);
        Ok(matrix)
    }

    fn map(&self, name: &str) -> Result<(QTensor, Arc<Mmap>)> {
        let info = self.index.tensor_infos.get(name).with_context(|| format!("{name} is missing"))?;
        let format = info.ggml_dtype;
        let length = info.shape.elem_count() / format.block_size() * format.type_size();
        let start = self.index.tensor_data_offset.saturating_add(info.offset);
        ensure!(start.saturating_add(length as u64) <= self.file.metadata()?.len(), "it is cut short");
        // SAFETY: a weights file is never written once it has its name, and the range lies within it.
        let bytes = Arc::new(unsafe { MmapOptions::new().offset(start).len(length).map(&self.file) }?);
        let mapped = Mapped { format, bytes: bytes.clone(), copy: OnceLock::new() };
        Ok((QTensor::new(QStorage::Cpu(Box::new(mapped)), info.shape.clone())?, bytes))
    }
}

struct Mapped {
    format: GgmlDType,
    bytes: Arc<Mmap>,
    /// Made only where candle works on the original layout, and so keeps no copy of its own.
    copy: OnceLock<Box<dyn QuantizedType>>,
}

impl Mapped {
    fn blocks(&self) -> &dyn QuantizedType {
        self.copy.get_or_init(|| self.format.from_data(Cow::Borrowed(&self.bytes))).as_ref()
    }
}

impl QuantizedType for Mapped {
    fn dtype(&self) -> GgmlDType {
        self.format
    }

    fn block_size(&self) -> usize {
        self.format.block_size()
    }

    fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr()
    }

    fn storage_size_in_bytes(&self) -> usize {
        self.bytes.len()
    }

    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn matmul_t(&self, sizes: (usize, usize, usize), input: &[f32], output: &mut [f32]) -> candle_core::Result<()> {
        self.blocks().matmul_t(sizes, input, output)
    }

    fn matmul_t_f16(&self, sizes: (usize, usize, usize), input: &[f16], output: &mut [f16]) -> candle_core::Result<()> {
        self.blocks().matmul_t_f16(sizes, input, output)
    }

    fn embedding(&self, ids: &[u32], rows: usize, columns: usize) -> candle_core::Result<CpuStorage> {
        self.blocks().embedding(ids, rows, columns)
    }

    fn dequantize(&self, count: usize) -> candle_core::Result<CpuStorage> {
        self.blocks().dequantize(count)
    }

    fn from_float(&mut self, _: &[f32]) {
        unreachable!("candle quantises only into storage of its own")
    }

    fn from_float_imatrix(&mut self, _: &[f32], _: &[f32], _: usize) {
        unreachable!("candle quantises only into storage of its own")
    }
}
