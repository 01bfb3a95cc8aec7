//! Finds the runs of submissions that repeat, from their patterns alone.

/// In submissions. Each one that is pushed costs this many comparisons.
const MAX_PERIOD: usize = 4096;
/// A short run may be part of a longer pattern, which is of use only if all of it was kept.
const LEAST_KEPT: usize = 8;

/// Patterns that repeat from `start` on, at least once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    /// The index of its first pattern.
    pub start: usize,
    /// The patterns in one repetition.
    pub period: usize,
}

/// Follows a sequence of patterns.
#[derive(Default)]
pub struct Detector {
    patterns: Vec<u64>,
    /// For each period from 1, how many of the last patterns equal those a period earlier.
    streaks: Vec<usize>,
}

impl Detector {
    /// The longest run that ends with this pattern. So tokens outrank the like layers within them.
    pub fn push(&mut self, pattern: u64) -> Option<Run> {
        let index = self.patterns.len();
        self.streaks.resize(index.min(MAX_PERIOD), 0);
        let mut longest: Option<Run> = None;
        let earlier = self.patterns.iter().rev();
        for ((streak, &earlier), period) in self.streaks.iter_mut().zip(earlier).zip(1..) {
            *streak = if earlier == pattern { *streak + 1 } else { 0 };
            let start = index + 1 - *streak - period;
            if *streak >= period && longest.is_none_or(|run| start < run.start) {
                longest = Some(Run { start, period });
            }
        }
        self.patterns.push(pattern);
        longest
    }
}

/// Decides which submissions to keep, as they come.
#[derive(Default)]
pub struct Sampler {
    detector: Detector,
    /// Every one from this index on was kept.
    kept_from: usize,
    /// The run of which enough is kept.
    sampled: Option<Run>,
}

impl Sampler {
    /// Whether to keep the next one. Enough of a run is two repetitions after its first, since the
    /// steady one may begin anywhere in them.
    pub fn keeps(&mut self, pattern: u64) -> bool {
        let index = self.detector.patterns.len();
        let Some(run) = self.detector.push(pattern) else {
            return true;
        };
        let kept = index - self.kept_from.max(run.start + run.period);
        if self.sampled == Some(run) || kept >= LEAST_KEPT.max(2 * run.period) {
            (self.sampled, self.kept_from) = (Some(run), index + 1);
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The patterns, with a dot for each that is not kept.
    fn kept(patterns: &str) -> String {
        let mut sampler = Sampler::default();
        let mark = |it: char| if sampler.keeps(it.into()) { it } else { '.' };
        patterns.chars().map(mark).collect()
    }

    #[test]
    fn the_longest_run_is_found_with_its_shortest_period() {
        let last = |patterns: &str| {
            let mut detector = Detector::default();
            let runs = patterns.chars().map(|it| detector.push(it.into()));
            Vec::from_iter(runs).pop()?.map(|it| (it.start, it.period))
        };
        assert_eq!(last("xyabababab"), Some((2, 2)));
        assert_eq!(last("xbaaabaaa"), Some((1, 4)));
        assert_eq!(last("abcab"), None);
    }

    #[test]
    fn a_steady_run_is_kept_only_at_first_and_what_follows_it_again() {
        let patterns = format!("x{}yz", "abcde".repeat(5));
        assert_eq!(kept(&patterns), "xabcdeabcdeabcde..........yz");
    }

    #[test]
    fn whole_tokens_are_kept_though_their_layers_repeat() {
        let token = format!("e{}h", "l".repeat(20));
        let kept = kept(&token.repeat(6));
        // A token may begin at any submission.
        for start in 0..token.len() {
            let turned = [&token[start..], &token[..start]].concat();
            assert!(kept.contains(&turned), "{kept}");
        }
        assert!(kept.ends_with(&".".repeat(2 * token.len())), "{kept}");
    }
}
