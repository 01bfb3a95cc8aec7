//! Named lists of work.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// ResNet-50's first layer, a product of 512 and an axpy
    Standard,
    /// gemm and gemv on square matrices of 64 to 2048
    Matrices,
    /// dot, axpy, scal and nrm2 on 1,000 to 100,000 elements, contiguous and strided
    Vectors,
    /// One query in 2,000 and in 5,000 vectors of 768
    Embeddings,
    /// 100 queries by 1,000 vectors of 512
    Batch,
    /// One query in 100,000 vectors of 512, and normalizing and quantizing them
    Corpus,
    /// relu(a + b) on 16,777,216 elements
    Fusion,
}

impl Suite {
    /// Each piece of work, as `Request` parses it.
    pub fn works(self) -> Vec<String> {
        let each = |works: &[&str], sizes: &[usize]| {
            let at_each_size = |work: &&str| {
                Vec::from_iter(
                    sizes
                        .iter()
                        .map(|size| work.replace('#', &size.to_string())),
                )
            };
            works.iter().flat_map(at_each_size).collect()
        };
        match self {
            // A software driver can sample each of these often within a second.
            Self::Standard => vec![
                "conv2d n=1 c=3 h=224 w=224 k=64 r=7 s=7 stride=2 pad=3".into(),
                "gemm m=512 n=512 k=512".into(),
                "axpy n=1048576 alpha=1.5".into(),
            ],
            Self::Matrices => each(
                &["gemm m=# n=# k=#", "gemv m=# n=#"],
                &[64, 128, 256, 512, 1024, 2048],
            ),
            Self::Vectors => each(
                &[
                    "dot n=#",
                    "dot n=# incx=2 incy=3",
                    "axpy n=# alpha=1.5",
                    "axpy n=# alpha=1.5 incx=2 incy=3",
                    "scal n=# alpha=1.5",
                    "scal n=# alpha=1.5 incx=2",
                    "nrm2 n=#",
                    "nrm2 n=# incx=2",
                ],
                &[1000, 10_000, 100_000],
            ),
            Self::Embeddings => each(
                &[
                    "distances q=1 n=# d=768 metric=cosine",
                    "search q=1 n=# d=768 metric=cosine",
                    "search q=1 n=# d=768 metric=cosine normalized=true",
                ],
                &[2000, 5000],
            ),
            Self::Batch => each(
                &[
                    "distances q=100 n=# d=512 metric=cosine",
                    "search q=100 n=# d=512 metric=cosine",
                ],
                &[1000],
            ),
            Self::Corpus => each(
                &[
                    "distances q=1 n=# d=512 metric=cosine",
                    "search q=1 n=# d=512 metric=cosine",
                    "search q=1 n=# d=512 metric=cosine quantized=true",
                    "normalize n=# d=512",
                    "quantize n=# d=512",
                ],
                &[100_000],
            ),
            Self::Fusion => each(&["map n=# expr=relu(a+b)"], &[1 << 24]),
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuderby::DType;
    use gpuderby::work::Request;

    use super::*;

    #[test]
    fn every_suite_is_valid_work_in_both_types() {
        for words in Suite::value_variants()
            .iter()
            .flat_map(|suite| suite.works())
        {
            for dtype in [DType::F32, DType::F16] {
                let request = Request {
                    dtype: Some(dtype),
                    ..words.parse().unwrap()
                };
                assert_eq!(
                    request.operation().unwrap().element_type(),
                    dtype,
                    "{words}"
                );
            }
        }
    }
}
