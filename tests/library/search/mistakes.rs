//! Answers and kernels that are wrong on purpose.

use gpuderby::tensor::slices;

use super::work_on;
use crate::breakage::verdict_on_edit;
use crate::support::vulkan;

#[test]
fn the_judge_admits_any_order_that_rounding_could_give_and_no_other() {
    // Rows 1 and 2 differ by one rounding, and rows 3 and 4 not at all.
    let (one, more) = (1.0, 1.0 + f32::EPSILON);
    let work = work_on(
        "search n=6 d=1 k=3 metric=dot",
        &[&[1.0], &[2.0, one, more, 0.5, 0.5, f32::NAN]],
    );
    let inputs = slices(&work.inputs);
    let judge = work.chain.last().judge(&inputs);
    let verdict = |scores: [f32; 3], indices: [u32; 3]| {
        judge.check(&inputs, &[(&scores).into(), (&indices).into()])
    };
    assert_eq!(verdict([2.0, more, one], [0, 2, 1]), Ok(0.0));
    assert!(verdict([2.0, one, one], [0, 1, 2]).is_ok());
    assert!(verdict([2.0, more, one], [0, 1, 2]).is_ok());
    for (scores, indices, cause) in [
        ([2.0, one, one], [0, 2, 1], "row 1 with 1 comes after row 2"),
        ([2.0, one, more], [0, 1, 2], "comes after row 1"),
        ([f32::NAN, 2.0, more], [5, 0, 2], "comes after row 5"),
        ([2.0, more, one], [0, 2, 2], "row 2 twice"),
        ([2.0, more, one], [0, 2, 6], "in a corpus of 6"),
        ([2.0, more, one], [0, 2, 3], "but row 3 scores 0.5"),
        ([2.0001, more, one], [0, 2, 1], "but row 0 scores 2"),
        ([2.0, more, 0.5], [0, 2, 3], "row 1 with 1 is left out"),
        ([2.0, more, f32::NAN], [0, 2, 5], "left out for row 5"),
    ] {
        let complaint = verdict(scores, indices).unwrap_err();
        assert!(
            complaint.to_string().contains(cause),
            "{cause}: {complaint}"
        );
    }
}

#[test]
fn wrong_kernels_are_caught() {
    let dropping = |piece| format!("if (piece == {piece}) return; uint in_corpus =");
    let cases = [
        // One quad of 25,000, which is within the rounding bound of a cosine.
        (
            "distances n=1 d=100000",
            "uint in_corpus =",
            dropping(777),
            "on small integers",
        ),
        // One row, which is not among the best.
        (
            "search n=900 d=8 k=1",
            "&& wanted == row",
            "&& wanted == row && row != 450".into(),
            "scores[0, 450]",
        ),
        (
            "search q=9 n=70 d=40 quantized=true metric=dot",
            "? scales[row]",
            "? scales[0]".into(),
            "on small integers",
        ),
        (
            "search n=900 d=8",
            "a.y < b.y",
            "a.y > b.y".into(),
            "on small integers indices",
        ),
        (
            "search n=2049 d=64 k=1",
            "i < count ?",
            "i < count && start + i < 2048 ?".into(),
            "on small integers",
        ),
        (
            "search n=2100 d=64 k=400",
            "high = min(other + run, p.count)",
            "high = min(other + run / 2, p.count)".into(),
            "",
        ),
        (
            "normalize n=1 d=100000",
            "EACH_OTHER_PIECE squares",
            "EACH_OTHER_PIECE if (piece != 777) squares".into(),
            "y[0, 0]",
        ),
        (
            "quantize n=3 d=9000",
            "EACH_OTHER_PIECE largest = larger(largest, load_piece(start + piece));",
            String::new(),
            "scales[0]",
        ),
        (
            "quantize n=3 d=40",
            "roundEven(quad / factors.x)",
            "trunc(quad / factors.x)".into(),
            "codes[",
        ),
    ];
    for (words, right, wrong, cause) in cases {
        let reason = verdict_on_edit(vulkan(), words, (right, &wrong));
        assert!(reason.contains(cause), "{words}: {reason}");
    }
}
