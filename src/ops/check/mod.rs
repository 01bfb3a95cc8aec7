//! How answers are checked: judges, and the reference arithmetic behind them.

pub(super) mod judge;
pub(super) mod reference;
