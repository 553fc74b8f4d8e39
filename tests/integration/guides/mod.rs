//! Each guide of the manual can be followed to its end, on real databases and with the real tools.

mod dbt;
mod follower;
