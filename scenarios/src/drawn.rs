//! Values that a seed decides: ranges, and choices among values or ranges.

use std::time::Duration;

use shardstorm_types::{Bytes, Probe, Random, ResourceGroup, Seed};

/// One or more equally likely ranges. A plain value is one range with equal ends.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Drawn<T>(Vec<(T, T)>);

impl<T: Sample> From<T> for Drawn<T> {
    fn from(value: T) -> Self {
        Self::between(value, value)
    }
}

impl<T: Sample> Drawn<T> {
    pub(crate) fn between(low: T, high: T) -> Self {
        Self(vec![(low, high)])
    }

    /// `None` if there is nothing to choose from.
    pub(crate) fn one_of(ranges: Vec<(T, T)>) -> Option<Self> {
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    pub(crate) fn draw(&self, random: &mut Random) -> T {
        let (low, high) = self.draw_range(random);
        T::between(low, high, random)
    }

    pub(crate) fn first_range(&self) -> (T, T) {
        self.0[0]
    }

    fn draw_range(&self, random: &mut Random) -> (T, T) {
        *random.choose(&self.0).expect("there is always a range")
    }

    /// Both ends of every range. For names, those are all the values that can be drawn.
    pub(crate) fn ends(&self) -> impl Iterator<Item = T> {
        self.0.iter().flat_map(|&(low, high)| [low, high])
    }

    /// The choices that pass `test`, if any does.
    pub(crate) fn only(&self, test: impl Fn(T) -> bool) -> Option<Self> {
        Self::one_of(self.0.iter().copied().filter(|&(low, _)| test(low)).collect())
    }
}

impl<T: Sample + PartialOrd> Drawn<T> {
    pub(crate) fn least(&self) -> T {
        self.ends().fold(self.0[0].0, |least, end| if end < least { end } else { least })
    }

    pub(crate) fn most(&self) -> T {
        self.ends().fold(self.0[0].0, |most, end| if end > most { end } else { most })
    }
}

/// A value that can be drawn. The provided methods suit names, which have no ranges.
pub(crate) trait Sample: Copy + PartialEq {
    const HAS_RANGES: bool = false;

    /// Whether `low` is at most `high`, or `None` if the two have no order.
    fn ascends(_low: Self, _high: Self) -> Option<bool> {
        None
    }

    fn between(low: Self, _high: Self, _random: &mut Random) -> Self {
        low
    }
}

impl Sample for bool {}
impl Sample for Probe {}

/// The value of a Milvus key. A range with whole ends gives whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Setting(pub(crate) f64);

macro_rules! ordered {
    ($type:ty, |$low:ident, $high:ident, $random:ident| $between:expr) => {
        impl Sample for $type {
            const HAS_RANGES: bool = true;

            fn ascends(low: Self, high: Self) -> Option<bool> {
                Some(low <= high)
            }

            fn between($low: Self, $high: Self, $random: &mut Random) -> Self {
                $between
            }
        }
    };
}

ordered!(u32, |low, high, random| random.between(low.into(), high.into()) as u32);
ordered!(f64, |low, high, random| (low + (high - low) * random.fraction()).min(high));
ordered!(Bytes, |low, high, random| Bytes(random.between(low.0, high.0)));
ordered!(Duration, |low, high, random| random.duration(low, high));
ordered!(Setting, |low, high, random| if low.0.fract() == 0.0 && high.0.fract() == 0.0 {
    Setting(random.between(low.0 as u64, high.0 as u64) as f64)
} else {
    Setting(f64::between(low.0, high.0, random))
});

/// The random streams of one table, collection or step.
#[derive(Clone, Copy)]
pub(crate) struct Draws(pub(crate) Seed);

impl Draws {
    /// For a case, whose values leave nothing to draw.
    pub(crate) const NONE: Self = Self(Seed(0));

    pub(crate) fn of(self, part: &str) -> Self {
        Self(self.0.child(part))
    }

    pub(crate) fn stream(self, key: &str) -> Random {
        self.0.stream(key)
    }

    pub(crate) fn value<T: Sample>(self, key: &str, drawn: &Drawn<T>) -> T {
        drawn.draw(&mut self.stream(key))
    }

    pub(crate) fn optional<T: Sample>(self, key: &str, drawn: &Option<Drawn<T>>) -> Option<T> {
        drawn.as_ref().map(|drawn| self.value(key, drawn))
    }

    pub(crate) fn values<T: Sample>(self, key: &str, drawn: &Drawn<T>, count: u32) -> Vec<T> {
        let mut random = self.stream(key);
        (0..count).map(|_| drawn.draw(&mut random)).collect()
    }

    pub(crate) fn table<T>(self, plan: &impl Draw<T>) -> T {
        plan.draw_key("", self)
    }

    pub(crate) fn is_in_run(self, run_share: &Drawn<f64>) -> bool {
        self.stream("in run").chance(self.value("run_share", run_share))
    }
}

/// Names the type that a plan usually holds in place of this one.
pub(crate) trait HasPlan {
    type Plan;
}

impl<T: Sample> HasPlan for T {
    type Plan = Drawn<T>;
}

impl<T: Sample> HasPlan for Option<T> {
    type Plan = Option<Drawn<T>>;
}

impl<T: Sample> HasPlan for (T, T) {
    type Plan = Drawn<T>;
}

/// A part of a plan from which a `T` is drawn.
pub(crate) trait Draw<T> {
    /// `key` names the random stream.
    fn draw_key(&self, key: &str, draws: Draws) -> T;
    /// The plan that always gives `value`. Cases are written from it.
    fn exactly(value: &T) -> Self;
}

impl<T: Sample> Draw<T> for Drawn<T> {
    fn draw_key(&self, key: &str, draws: Draws) -> T {
        draws.value(key, self)
    }

    fn exactly(&value: &T) -> Self {
        value.into()
    }
}

/// Only the choice is made, and the run draws from the range.
impl<T: Sample> Draw<(T, T)> for Drawn<T> {
    fn draw_key(&self, key: &str, draws: Draws) -> (T, T) {
        self.draw_range(&mut draws.stream(key))
    }

    fn exactly(&(low, high): &(T, T)) -> Self {
        Self::between(low, high)
    }
}

impl<T, P: Draw<T>> Draw<Option<T>> for Option<P> {
    fn draw_key(&self, key: &str, draws: Draws) -> Option<T> {
        self.as_ref().map(|plan| plan.draw_key(key, draws))
    }

    fn exactly(value: &Option<T>) -> Self {
        value.as_ref().map(P::exactly)
    }
}

macro_rules! same_for_every_seed {
    ($($type:ty),*) => {$(
        impl Draw<$type> for $type {
            fn draw_key(&self, _: &str, _: Draws) -> Self {
                self.to_owned()
            }

            fn exactly(value: &Self) -> Self {
                value.to_owned()
            }
        }
    )*};
}

same_for_every_seed!(bool, String, Vec<Vec<u32>>, ResourceGroup, Vec<ResourceGroup>);
