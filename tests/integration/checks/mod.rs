//! The checks that take more than a script. The others are in tests/slt.

mod account;
mod causes;
mod databases;
mod habits;
mod hidden_columns;
mod hints;
mod inferred_keys;
mod large_objects;
mod lost_column;
mod recheck;
mod repair;
mod repair_safety;
mod segments;
mod spilling;
mod sql_ascii;
