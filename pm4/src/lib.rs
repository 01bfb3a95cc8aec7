//! Compute on AMD GPUs with no user-space driver.
