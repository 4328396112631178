//! When the next round of samples is due.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

/// The recorder works for a tenth of the time, since it may be taking a processor from the program.
const TIME_PER_WORK: u32 = 10;
/// Where that would make the rounds longer than this, it works for up to half of the time.
const LONG_INTERVAL: Duration = Duration::from_millis(10);

/// The rhythm of the rounds.
pub(super) struct Pace {
    period: Duration,
    /// What a round usually costs. It drifts to the median, so reading a binary once does not move it.
    usual_work: Duration,
    pub round: u64,
    pub round_started: Instant,
    dice: RandomState,
}

impl Pace {
    /// At most `rate` rounds a second.
    pub(super) fn new(rate: u32) -> Self {
        let period = Duration::from_secs(1) / rate.max(1);
        Self {
            period,
            usual_work: period / TIME_PER_WORK,
            round: 0,
            round_started: Instant::now(),
            dice: RandomState::default(),
        }
    }

    /// The mean time between two rounds.
    pub(super) fn interval(&self) -> Duration {
        self.period.max(interval_for(self.usual_work))
    }

    /// Starts a round, and returns when it is to end. Rounds differ in length, so that they cannot
    /// keep step with a loop of the program.
    pub(super) fn start_round(&mut self) -> Instant {
        self.round += 1;
        self.round_started = Instant::now();
        let chance = self.dice.hash_one(self.round) as f64 / u64::MAX as f64;
        self.round_started + self.interval().mul_f64(0.75 + chance / 2.0)
    }

    /// Notes for how long the recorder has worked in this round.
    pub(super) fn end_round(&mut self, work: Duration) {
        const DRIFT: f64 = 1.1;
        self.usual_work = if work > self.usual_work {
            self.usual_work.mul_f64(DRIFT)
        } else {
            self.usual_work.div_f64(DRIFT)
        };
    }
}

/// How often something may be done that takes the recorder this much `work`.
pub(super) fn interval_for(work: Duration) -> Duration {
    (work * TIME_PER_WORK).min(LONG_INTERVAL).max(2 * work)
}
