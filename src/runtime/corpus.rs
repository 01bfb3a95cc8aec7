//! Vectors that stay on the device between searches.

use super::{LoadedSequence, Runtime, Sequence, Statistics, Value};
use crate::Error;
use crate::ops::builtin::{Distances, Search};
use crate::tensor::{Float, Slice};

/// Vectors on whichever path searches them fastest. A search moves only its queries and its results.
///
/// ```
/// use gpuderby::{Corpus, Distances, Metric, PathKind, Runtime, Search};
///
/// let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store().open()?;
/// let best_two = Search::new(Distances::new(1, 3, 2, Metric::Euclidean), 2);
/// let mut corpus = Corpus::new(&runtime, best_two, [0.0f32, 0.0, 3.0, 4.0, 3.0, 5.0])?;
/// let found = corpus.search(&[3.0f32, 3.0])?;
/// assert_eq!((found.indices, found.scores), (vec![1, 2], vec![1.0, 2.0]));
/// # Ok::<(), gpuderby::Error>(())
/// ```
pub struct Corpus<'a> {
    search: Search,
    sequence: LoadedSequence<'a>,
}

/// The best vectors for each query, the best first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Matches {
    /// How many each query has.
    pub k: usize,
    /// Their rows in the corpus, one query's after another's.
    pub indices: Vec<u32>,
    /// Their scores, in the same order.
    pub scores: Vec<f32>,
}

impl<'a> Corpus<'a> {
    /// Takes over `[n, d]` vectors. The `q` of `search` is how many queries run at a time.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the vectors do not fit `search`, or if its `q` or `d` is 0.
    pub fn new<T: Float>(
        runtime: &'a Runtime,
        search: Search,
        vectors: impl Into<Vec<T>>,
    ) -> Result<Self, Error> {
        let mut sequence = Sequence::new();
        let vectors = sequence.resident_of(vectors);
        Self::load(runtime, search, sequence, &[vectors])
    }

    /// The same for the codes and scales that [`Quantize`](crate::Quantize) gives.
    ///
    /// # Errors
    /// As [`Corpus::new`].
    pub fn quantized(
        runtime: &'a Runtime,
        search: Search,
        codes: impl Into<Vec<i8>>,
        scales: impl Into<Vec<f32>>,
    ) -> Result<Self, Error> {
        let mut sequence = Sequence::new();
        let resident = [sequence.resident_of(codes), sequence.resident_of(scales)];
        let search = Search::new(search.distances.quantized(), search.k);
        Self::load(runtime, search, sequence, &resident)
    }

    fn load(
        runtime: &'a Runtime,
        search: Search,
        mut sequence: Sequence,
        resident: &[Value],
    ) -> Result<Self, Error> {
        let Distances { q, d, dtype, .. } = search.distances;
        if q == 0 || d == 0 {
            let why = format!("search: a corpus needs q and d of at least 1, not q={q} and d={d}");
            return Err(Error::Invalid(why));
        }
        let queries = sequence.input_of(dtype, q.saturating_mul(d));
        sequence.push(search, &[&[queries], resident].concat())?;
        let sequence = runtime.load(sequence)?;
        Ok(Self { search, sequence })
    }

    /// Races the paths unless a choice is remembered, and moves the vectors to the winner. Without
    /// this, the first search does both.
    ///
    /// # Errors
    /// If no allowed path can do the search.
    pub fn prepare(&mut self) -> Result<Statistics, Error> {
        self.sequence.prepare()
    }

    /// Searches for any number of queries, one after another in the slice.
    ///
    /// # Errors
    /// If they are not whole vectors of the search's type, or if no allowed path can answer.
    pub fn search<T: Float>(&mut self, queries: &[T]) -> Result<Matches, Error> {
        let (Distances { q, d, .. }, k) = (self.search.distances, self.search.kept());
        if !queries.len().is_multiple_of(d) {
            return Err(Error::Invalid(format!(
                "search: each query has {d} elements, but their slice has {}",
                queries.len()
            )));
        }
        let count = queries.len() / d;
        let room = count.next_multiple_of(q) * k;
        let (mut scores, mut indices) = (vec![0f32; room], vec![0u32; room]);
        for (number, mut batch) in queries.chunks(q * d).enumerate() {
            let mut padded;
            if batch.len() < q * d {
                padded = batch.to_vec();
                padded.resize(q * d, T::zeroed());
                batch = &padded;
            }
            let own = number * q * k..(number + 1) * q * k;
            let mut outputs = [
                (&mut scores[own.clone()]).into(),
                (&mut indices[own]).into(),
            ];
            self.sequence
                .run_mixed(&[Slice::from(batch)], &mut outputs)?;
        }
        scores.truncate(count * k);
        indices.truncate(count * k);
        Ok(Matches { k, indices, scores })
    }
}
