//! The one integration-test binary. `tests/run` starts the servers that it needs.

mod architecture;
mod broken_rendering;
mod canaries;
mod checks;
mod cluster;
mod commands;
mod conformance;
mod delta;
mod differential;
mod faults;
mod files;
mod http;
mod judge;
mod kafka;
mod manual;
mod migration;
mod mongodb;
mod monitors;
mod oracle;
mod reconcile;
mod server;
mod slt;
mod sqlserver;
mod stores;
pub mod support;
mod type_matching;
mod warehouses;
