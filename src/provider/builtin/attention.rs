//! Causal attention over a sequence's pages.
//!
//! Each query is worked out alone, by the same steps whether it came in a batch or not. A reply therefore does not
//! depend on how much of its prompt was remembered.

use std::cell::RefCell;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use candle_core::utils::barrier_pool;
use candle_core::{Device, Tensor};
use candle_nn::ops::softmax_last_dim;

use super::memory::{Layout, Part, Sequence};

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
    let mut result = Vec::with_capacity(count * span);
    for token in 0..count {
        let visible = sequence.len() + token + 1;
        for query in queries[(token * heads + head) * span..][..span].chunks(width) {
            let scores = multiply(&keys[..visible * width], Order::Rows, query, (width as f32).sqrt().recip());
            let shares = softmax_last_dim(&Tensor::from_vec(scores, visible, &Device::Cpu)?)?.to_vec1()?;
            result.extend(multiply(&values[..visible * width], Order::Columns, &shares, 1.0));
        }
    }
    Ok(result)
}

enum Order {
    Rows,
    Columns,
}

/// `scale × matrix × vector`, on this thread alone.
fn multiply(matrix: &[f32], order: Order, vector: &[f32], scale: f32) -> Vec<f32> {
    let (rows, columns) = (matrix.len() / vector.len(), vector.len());
    let (column_step, row_step) = match order {
        Order::Rows => (1, columns as isize),
        Order::Columns => (rows as isize, 1),
    };
    let mut product = vec![0.0; rows];
    // SAFETY: the sizes come from the slices, and in either order the steps stay within `rows × columns` numbers.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, 1, columns,
            product.as_mut_ptr(), rows as isize, 1, false,
            matrix.as_ptr(), column_step, row_step,
            vector.as_ptr(), columns as isize, 1,
            0.0, scale, false, false, false, gemm::Parallelism::None,
        )
    };
    product
}
