//! What a work-group's barriers order, and who stays away from them.

use super::idiom::keeps_exec;
use super::order::Progress;
use super::{Hazard, Judge, Node, Place, Problem, Queue, Side};
use crate::finding::Action;
use crate::shader::wave::{Status, Wave};

/// How a wave last signalled a barrier.
#[derive(Clone, Copy, Default)]
pub(in crate::shader) struct Arrival {
    step: u32,
    active: u64,
    progress: Progress,
    known: Node,
    visible: Node,
}

impl Arrival {
    pub(in crate::shader) fn of(wave: &Wave, step: usize, judge: &Judge) -> Self {
        let mut progress = wave.flight.progress();
        // One compute unit keeps what it has been sent in order (Mesa, `aco_insert_waitcnt.cpp`).
        if judge.launch.has_one_cache {
            let done = &mut progress.done[Queue::Lds as usize];
            *done = wave.flight.sent.max(*done);
        }
        Self {
            step: step as u32,
            active: match wave.launched & !wave.active() != 0 && keeps_exec(judge.steps(), step) {
                true => wave.active(),
                false => wave.launched,
            },
            progress,
            known: wave.known,
            visible: wave.visible,
        }
    }
}

#[derive(Default)]
pub(in crate::shader) struct Barriers {
    /// How many have opened.
    pub(in crate::shader) opened: u64,
    /// What a wave learns by passing the latest.
    known: Node,
    visible: Node,
    /// The waves that had ended before it.
    ended: u32,
    /// The first time that waves met at different barriers.
    mismatch: Option<Hazard>,
}

impl Barriers {
    /// Opens the next barrier, which each of `waves` has signalled unless it has ended. Returns whether
    /// every access to LDS so far is ordered before all that follow.
    pub(in crate::shader) fn open(&mut self, waves: &[Wave], judge: &mut Judge) -> bool {
        self.opened += 1;
        let opened = self.opened;
        let has_arrived = |wave: &&Wave| wave.signalled >= opened;
        // With no lane active anywhere, the whole group is passing over a barrier that it never reaches.
        let first = (waves.iter().filter(has_arrived)).find(|wave| wave.arrival.active != 0);
        let (mut known, mut settles_lds) = (Node::NONE, true);
        for wave in waves {
            let mut arrival = wave.arrival;
            if !has_arrived(&wave) {
                // The end of a wave waits for all that it has in flight.
                let issued = wave.flight.serial;
                (arrival.progress, arrival.known) = (
                    Progress {
                        issued,
                        done: [issued; 4],
                    },
                    wave.known,
                );
            }
            settles_lds &= arrival.progress.done[Queue::Lds as usize] >= wave.flight.latest_in_lds;
            if waves.len() > 1 {
                known = judge
                    .order
                    .add(wave.who, arrival.progress, [known, arrival.known]);
            }
            self.visible = self.visible.max(arrival.visible);
            if let Some(first) = first {
                self.judge_arrival(wave, first, judge);
            }
        }
        self.known = known;
        settles_lds
    }

    fn judge_arrival(&mut self, wave: &Wave, first: &Wave, judge: &mut Judge) {
        let side = |wave: &Wave, action, step, lane| Side {
            action,
            step,
            who: wave.who,
            lane,
        };
        let hazard = |problem, later| Hazard {
            problem,
            place: Place::Nowhere,
            earlier: Some(side(first, Action::Barrier, first.arrival.step, None)),
            later,
        };
        let (step, missing) = (wave.arrival.step, wave.launched & !wave.arrival.active);
        if wave.signalled < self.opened {
            let is_news = self.ended >> wave.who.wave & 1 == 0;
            self.ended |= 1 << wave.who.wave;
            match &mut self.mismatch {
                _ if !is_news => {}
                Some(mismatch) => mismatch.problem = Problem::SkippedBarrier,
                None => {
                    let end = side(wave, Action::End, wave.next as u32, None);
                    judge.hazards.add(hazard(Problem::EndedWave, end));
                }
            }
        } else if step != first.arrival.step {
            let other = side(wave, Action::Barrier, step, None);
            self.mismatch
                .get_or_insert(hazard(Problem::OtherBarrier, other));
        } else if missing != 0 {
            let lane = side(
                wave,
                Action::Skip,
                step,
                Some(missing.trailing_zeros() as u8),
            );
            judge.hazards.add(hazard(Problem::MaskedLanes, lane));
        }
    }

    /// Lets `wave` go on from the barrier that has opened.
    pub(in crate::shader) fn pass(&self, wave: &mut Wave, judge: &mut Judge) {
        wave.status = Status::Ready;
        wave.known = match wave.known == wave.arrival.known && self.known != Node::NONE {
            true => self.known,
            false => judge.order.join(wave.who, wave.known, self.known),
        };
        // One wave's invalidation serves all that share its cache.
        if judge.launch.has_one_cache {
            wave.visible = wave.visible.max(self.visible);
        }
    }

    /// Forgets what the waves know, once the order has been cleared.
    pub(in crate::shader) fn forget(&mut self, waves: &mut [Wave]) {
        (self.known, self.visible) = (Node::NONE, Node::NONE);
        for wave in waves {
            (wave.known, wave.visible) = (Node::NONE, Node::NONE);
            (wave.arrival.known, wave.arrival.visible) = (Node::NONE, Node::NONE);
        }
    }

    /// Reports what could only be judged once the group had ended.
    pub(in crate::shader) fn finish(&mut self, judge: &mut Judge) {
        if let Some(mismatch) = self.mismatch.take() {
            judge.hazards.add(mismatch);
        }
    }
}
