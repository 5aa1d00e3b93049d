//! The real binary on a real database: SQLite, or PostgreSQL if `ARTIFACTR_TEST_POSTGRES` is set.

mod app;
mod documents;
mod durability;
mod embedding;
mod input;
mod slow_clients;
mod sockets;
mod storage;
mod surfaces;
