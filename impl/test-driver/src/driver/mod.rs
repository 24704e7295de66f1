//! The stand-in for `libcuda`.

pub mod block;
pub mod capture;
pub mod context;
mod copy;
pub mod device;
pub mod event;
pub mod graph;
mod kernel;
pub mod memory;
pub mod pool;
pub mod stream;
pub mod user_object;

use crate::control::Function;

pub static FUNCTIONS: &[&&[&Function]] = &[
    &capture::FUNCTIONS,
    &context::FUNCTIONS,
    &copy::FUNCTIONS,
    &device::FUNCTIONS,
    &event::FUNCTIONS,
    &graph::FUNCTIONS,
    &kernel::FUNCTIONS,
    &memory::FUNCTIONS,
    &pool::FUNCTIONS,
    &stream::FUNCTIONS,
    &user_object::FUNCTIONS,
    &user_object::DESTRUCTORS,
];
