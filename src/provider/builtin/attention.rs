//! Causal attention over a sequence's pages.
//!
//! Each token is worked out alone, by the same steps whether it came in a batch or not. A reply therefore does not
//! depend on how much of its prompt was remembered.

use std::cell::RefCell;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use candle_core::utils::barrier_pool;
use candle_core::{Device, Tensor};
use candle_nn::ops::softmax_last_dim;

use super::memory::{Layout, Part, Sequence};

/// For a product of up to this many numbers, gemm has a kernel that reads the keys as they lie, several times faster.
const SMALL_PRODUCT: usize = 256;

thread_local! {
    /// One head's keys and values at full precision.
    static ROWS: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// `queries` belong to the `count` tokens that were stored last, and are ordered by token and head, as is the result.
pub fn attend(sequence: &Sequence, layer: usize, queries: &[f32], count: usize) -> Result<Tensor> {
    let heads = sequence.layout.heads;
    let results: Vec<OnceLock<Result<Vec<f32>>>> = (0..heads).map(|_| OnceLock::new()).collect();
    // The threads that multiply the weights, which are awake anyway.
    barrier_pool().execute_chunked(heads, |share| {
        for head in share {
            let attend = || ROWS.with_borrow_mut(|rows| attend_head(sequence, layer, head, queries, count, rows));
            results[head].get_or_init(attend);
        }
    });
    let span = queries.len() / count / heads;
    let mut merged = vec![0.0; queries.len()];
    for (head, result) in results.into_iter().enumerate() {
        for (token, part) in result.into_inner().context("a head was skipped")??.chunks(span).enumerate() {
            merged[(token * heads + head) * span..][..span].copy_from_slice(part);
        }
    }
    Ok(Tensor::from_vec(merged, (count, ()), &Device::Cpu)?)
}

/// Serves every query head that shares one key and value head.
fn attend_head(
    sequence: &Sequence,
    layer: usize,
    head: usize,
    queries: &[f32],
    count: usize,
    rows: &mut Vec<f32>,
) -> Result<Vec<f32>> {
    let Layout { heads, width, .. } = sequence.layout;
    let length = (sequence.len() + count) * width;
    rows.resize(rows.len().max(2 * length), 0.0);
    let (keys, values) = rows[..2 * length].split_at_mut(length);
    sequence.load(layer, head, Part::Keys, keys);
    sequence.load(layer, head, Part::Values, values);

    let span = queries.len() / count / heads;
    let (group, scale) = (span / width, (width as f32).sqrt().recip());
    let stretch = (SMALL_PRODUCT / group).max(1);
    let mut result = vec![0.0; count * span];
    for (token, result) in result.chunks_mut(span).enumerate() {
        let visible = sequence.len() + token + 1;
        let queries = &queries[(token * heads + head) * span..][..span];
        let mut scores = vec![0.0; group * visible];
        for (index, keys) in keys[..visible * width].chunks(stretch * width).enumerate() {
            multiply(keys, Order::Rows, queries, group, scale, &mut scores[index * stretch..], visible);
        }
        let mut shares = Vec::with_capacity(scores.len());
        for scores in scores.chunks(visible) {
            shares.append(&mut softmax_last_dim(&Tensor::from_slice(scores, visible, &Device::Cpu)?)?.to_vec1()?);
        }
        multiply(&values[..visible * width], Order::Columns, &shares, group, 1.0, result, width);
    }
    Ok(result)
}

enum Order {
    Rows,
    Columns,
}

/// `scale × matrix × vector` for each of `count` vectors, on this thread alone. The products start `step` apart.
fn multiply(
    matrix: &[f32],
    order: Order,
    vectors: &[f32],
    count: usize,
    scale: f32,
    products: &mut [f32],
    step: usize,
) {
    let columns = vectors.len() / count;
    let rows = matrix.len() / columns;
    let products = &mut products[..(count - 1) * step + rows];
    let (column_step, row_step) = match order {
        Order::Rows => (1, columns as isize),
        Order::Columns => (rows as isize, 1),
    };
    // SAFETY: the sizes come from the slices, and in either order the steps stay within `rows × columns` numbers.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, count, columns,
            products.as_mut_ptr(), step as isize, 1, false,
            matrix.as_ptr(), column_step, row_step,
            vectors.as_ptr(), columns as isize, 1,
            0.0, scale, false, false, false, gemm::Parallelism::None,
        )
    };
}
