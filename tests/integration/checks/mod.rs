//! The checks that take more than a script. The others are in tests/slt.

mod account;
mod causes;
mod databases;
mod hidden_columns;
mod hints;
mod large_objects;
mod lost_column;
mod recheck;
mod repair;
mod repair_safety;
mod spilling;
mod sql_ascii;
