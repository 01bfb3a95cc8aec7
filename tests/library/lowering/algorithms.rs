//! Shaders of the kinds that people write, each of which every driver must answer alike.

use super::job::Job;

/// RADV 22.3 names `EXEC_HI` as the base of a scratch access that has none. RADV 25 names null.
const WRONG_SCRATCH_ENCODING: &str = "RADV system on gfx1100";

/// A test for each shader of `algorithms/`, by its name.
macro_rules! corpus {
    ($($name:ident $(.$step:ident($($argument:expr)?))+;)*) => {$(
        #[test]
        fn $name() {
            let source = include_str!(concat!("algorithms/", stringify!($name), ".comp"));
            Job::glsl(source)$(.$step($($argument)?))+;
        }
    )*};
}

corpus! {
    compaction.vulkan_only().assert_matches_lavapipe();
    edit_distance.assert_matches_lavapipe();
    half_product.buffers(&[256]).vulkan_only().assert_matches_lavapipe();
    hash_set.assert_matches_lavapipe();
    hashes.assert_matches_lavapipe();
    heap_sort.except(WRONG_SCRATCH_ENCODING).assert_matches_lavapipe();
    histogram.buffers(&[256]).assert_matches_lavapipe();
    interpreter.assert_matches_lavapipe();
    layer_norm.assert_near_lavapipe();
    life.assert_matches_lavapipe();
    mandelbrot.assert_matches_lavapipe();
    median_filter.assert_matches_lavapipe();
    merge_sort.assert_matches_lavapipe();
    modular_power.assert_matches_lavapipe();
    morton.assert_matches_lavapipe();
    n_body.assert_near_lavapipe();
    narrow_scratch.except(WRONG_SCRATCH_ENCODING).vulkan_only().assert_matches_lavapipe();
    quantized_dot.assert_matches_lavapipe();
    radix_sort.assert_matches_lavapipe();
    segmented_scan.assert_matches_lavapipe();
    shortest_paths.assert_matches_lavapipe();
    softmax.assert_near_lavapipe();
    sparse_product.buffers(&[900]).assert_matches_lavapipe();
    stencil.assert_matches_lavapipe();
    subgroup_reduction.vulkan_only().assert_matches_lavapipe();
    top_k.assert_matches_lavapipe();
    tree_reduction.assert_matches_lavapipe();
    tree_search.assert_matches_lavapipe();
    uniform_floats.push_constants(4).assert_matches_lavapipe();
    walsh_transform.assert_matches_lavapipe();
    wide_tallies.buffers(&[272]).vulkan_only().assert_matches_lavapipe();
}
