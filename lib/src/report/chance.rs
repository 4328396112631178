//! How likely sampling alone is to make a cost grow by some amount.
//!
//! If nothing has changed, each observation is as likely to have fallen on one side as the other, so
//! the growth is a difference of two Poisson counts. Its tail is far heavier than a normal one where
//! a row has few observations, which is where false alarms would come from.

use crate::profile::Noise;

/// How the growth of a cost would vary if nothing had changed. Those of samples add up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Spread {
    variance: f64,
    /// The sum over the samples of their variance times what one of their observations is worth.
    weighted_steps: f64,
}

impl Spread {
    pub(super) fn add(&mut self, other: Self) {
        self.variance += other.variance;
        self.weighted_steps += other.weighted_steps;
    }

    /// The part of the variance of `whole` that this has.
    pub(super) fn share_of(self, whole: Self) -> f64 {
        if self.variance > 0.0 {
            self.variance / whole.variance
        } else {
            0.0
        }
    }

    /// The chance of at least so much `growth`. It is 0 for a cost that was counted exactly.
    pub(super) fn chance_of(self, growth: f64) -> f64 {
        if self.variance == 0.0 {
            return 0.0;
        }
        let step = self.weighted_steps / self.variance;
        let observations = self.variance / step.powi(2);
        // Growth comes in whole steps, so the tail starts half of one earlier.
        let steps = growth / step - 0.5;
        if steps <= 0.0 {
            return 1.0;
        }
        // The saddlepoint approximation gives the standard deviations of a normal tail as heavy.
        let deviance =
            steps * (steps / observations).asinh() - (steps.hypot(observations) - observations);
        let deviations = (2.0 * deviance).sqrt();
        // Mills' ratio bounds that tail from above, and closely where it is small.
        let density = (-deviance).exp() / std::f64::consts::TAU.sqrt();
        (density / deviations).min(1.0)
    }

    /// The least growth whose chance is at most `chance`.
    pub(super) fn least_growth(self, chance: f64) -> f64 {
        if self.variance == 0.0 {
            return 0.0;
        }
        let (mut low, mut high) = (0.0, self.variance.sqrt());
        while high.is_finite() && self.chance_of(high) > chance {
            high *= 2.0;
        }
        for _ in 0..40 {
            let middle = (low + high) / 2.0;
            if self.chance_of(middle) > chance {
                low = middle;
            } else {
                high = middle;
            }
        }
        high
    }
}

/// Gives the samples of one side of a comparison their spread.
#[derive(Clone, Copy)]
pub(super) struct SideNoise {
    noise: Noise,
    /// What an observation of the other side is worth, in observations of this one.
    other_weight: f64,
}

impl SideNoise {
    /// For a profile that has the noise `new`, and for its baseline, which has `old`. A profile that
    /// was counted exactly is given the noise of its baseline.
    pub(super) fn of(mut new: Noise, old: Noise) -> [Self; 2] {
        if new.weight() == 0.0 {
            // A sampled baseline may have missed what an exact profile has.
            new = old;
        }
        let ratio = old.weight() / new.weight();
        let ratio = if ratio.is_normal() { ratio } else { 1.0 };
        let sides = [(new, ratio), (old, ratio.recip())];
        sides.map(|(noise, other_weight)| Self {
            noise,
            other_weight,
        })
    }

    /// The spread of a sample with these values. It allows for how finely both sides were sampled,
    /// since a coarse side may have no observation at all in a row that did not change.
    pub(super) fn spread(self, values: &[f64]) -> Spread {
        let variance = self.noise.variance(values) * self.other_weight;
        let step = self.noise.step(values) * self.other_weight.max(1.0);
        Spread {
            variance,
            weighted_steps: variance * step,
        }
    }
}
