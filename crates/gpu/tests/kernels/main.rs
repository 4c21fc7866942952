//! Plans and prints every kind of kernel without a GPU.

mod collector;
mod corpus;
mod planners;
mod printers;
