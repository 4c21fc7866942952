//! Elementary functions, written once on the lane primitives so that every backend gives the same bits.
