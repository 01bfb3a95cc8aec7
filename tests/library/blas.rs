//! BLAS's conventions, through the library and on numbers that are worked out by hand.

use gpuderby::{
    Activation, Axpy, Conv2d, DType, Dot, Error, Gemm, Gemv, Nrm2, Operation, PathKind, Runtime,
    Scal, f16,
};

use crate::runtime::forced;

const NAN: f32 = f32::NAN;
/// Two rows of three.
const MATRIX: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn with_runtimes(test: impl Fn(&Runtime)) {
    for path in [PathKind::Cpu, PathKind::Direct] {
        test(&forced(path));
    }
}

fn run<const N: usize>(
    runtime: &Runtime,
    op: impl Into<Operation>,
    inputs: &[&[f32]],
    mut output: [f32; N],
) -> [f32; N] {
    runtime.run(op, inputs, &mut output).unwrap();
    output
}

#[test]
fn strides_go_both_ways_and_leave_the_rest_of_a_longer_slice_alone() {
    with_runtimes(|runtime| {
        let middle_column = &MATRIX[1..];
        let axpy = Axpy::new(2, 10.0).strides(3, -2);
        assert_eq!(
            run(runtime, axpy, &[middle_column], [1.0; 4]),
            [51.0, 1.0, 21.0, 1.0]
        );
        assert_eq!(
            run(runtime, Scal::new(2, 2.0).stride(3), &[], MATRIX),
            [2.0, 2.0, 3.0, 8.0, 5.0, 6.0]
        );
        assert_eq!(
            run(
                runtime,
                Dot::new(2).strides(-3, 1),
                &[middle_column, &[10.0, 1.0]],
                [NAN]
            ),
            [52.0]
        );
        assert_eq!(
            run(
                runtime,
                Nrm2::new(2).stride(2),
                &[&[3.0, NAN, -4.0, NAN]],
                [NAN]
            ),
            [5.0]
        );

        let right_half = Gemv::new(2, 2).leading_dimension(3).strides(1, 2);
        assert_eq!(
            run(
                runtime,
                right_half,
                &[middle_column, &[10.0, 1.0]],
                [NAN, 7.0, NAN]
            ),
            [23.0, 7.0, 56.0]
        );
        let row_by_column = Gemm::new(1, 1, 2).leading_dimensions(3, 3);
        assert_eq!(
            run(runtime, row_by_column, &[&MATRIX, middle_column], [NAN]),
            [12.0]
        );

        let short = runtime.run(axpy, &[&MATRIX[3..]], &mut [0f32; 4]);
        assert!(
            matches!(short, Err(Error::Invalid(why)) if why.contains("4 elements, but its slice has 3"))
        );
    });
}

#[test]
fn what_a_factor_of_zero_multiplies_is_not_read() {
    with_runtimes(|runtime| {
        assert_eq!(run(runtime, Axpy::new(1, 0.0), &[&[NAN]], [3.0]), [3.0]);
        let transposed = Gemv::new(2, 3).transposed(true);
        assert_eq!(
            run(runtime, transposed, &[&MATRIX, &[10.0, 1.0]], [NAN; 3]),
            [14.0, 25.0, 36.0]
        );
        assert_eq!(
            run(
                runtime,
                Gemv::new(1, 1).scaled(0.0, 2.0),
                &[&[NAN], &[NAN]],
                [3.0]
            ),
            [6.0]
        );
    });
}

#[test]
fn a_depthwise_layer_in_f16_applies_bias_then_batch_norm_then_activation() {
    with_runtimes(|runtime| {
        let layer = Conv2d::new([1, 2, 1, 3], 2, [1, 1])
            .groups(2)
            .with_bias()
            .with_batch_norm(1.0);
        let layer = layer.activation(Activation::Relu).dtype(DType::F16);
        let batch_norm = [4.0, -2.0, 1.0, 9.0, 5.0, 0.0, 3.0, 15.0];
        let halves = |values: &[f32]| Vec::from_iter(values.iter().copied().map(f16::from_f32));
        let [x, w, bias, batch_norm] =
            [&MATRIX[..], &[2.0, 3.0], &[1.0, 2.0], &batch_norm].map(halves);
        let mut y = [f16::NAN; 6];
        runtime
            .run(layer, &[&x, &w, &bias, &batch_norm], &mut y)
            .unwrap();
        assert_eq!(y[..], halves(&[0.0, 1.0, 5.0, 2.0, 0.5, 0.0]));
    });
}
