//! Misuse is a compile error at the offending token, and says what to write.
//!
//! After changing a message, run this with `TRYBUILD=overwrite` and read the difference in `tests/ui`.

#[test]
fn misuse_is_an_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
