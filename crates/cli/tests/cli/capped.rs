//! `polyop eval` under a cap on its memory. Each request gets its results or an error, and the next is served.

use std::process::Command;

use crate::{DOUBLE, DOUBLED, POLYOP, run};

const MIB: usize = 1 << 20;
const CAP: usize = 256 * MIB;

/// The replies to `requests`, under a cap of `cap` bytes.
fn replies(device: &str, cap: usize, threads: &str, requests: &[&str]) -> Vec<String> {
    let script = format!(r#"ulimit -v {} && exec "$0" eval --device {device}"#, cap / 1024);
    let mut command = Command::new("sh");
    // Each thread takes addresses for its stack and its heap, so their number must not follow the machine.
    command.args(["-c", &script, POLYOP]).env("RAYON_NUM_THREADS", threads);
    let ran = run(&mut command, [requests, &[DOUBLE]].concat().join("\n"));
    let mut replies: Vec<_> = ran.out.lines().map(String::from).collect();
    assert_eq!((ran.code, replies.len()), (Some(0), requests.len() + 1), "{}", ran.err);
    assert!(replies.pop().unwrap().contains(DOUBLED));
    replies
}

#[track_caller]
fn assert_refused(request: &str, words: &str) {
    let reply = replies("cpu", CAP, "1", &[request]).remove(0);
    assert!(reply.starts_with(r#"{"error":"#) && reply.contains(words), "{reply:.200}");
}

/// Doubles a request's size from one that is answered to one that is refused, so as to pass through every stage at
/// which memory can run out.
fn assert_survives_growth(sizes: std::ops::RangeInclusive<u32>, request: impl Fn(usize) -> String) {
    let requests: Vec<_> = sizes.flat_map(|shift| [request(1 << shift), request(3 << shift >> 1)]).collect();
    let replies = replies("cpu", CAP, "1", &requests.iter().map(String::as_str).collect::<Vec<_>>());
    let (first, last) = (&replies[0], &replies[replies.len() - 1]);
    assert!(first.starts_with(r#"{"results":"#), "{first:.200}");
    assert!(last.contains("no room"), "{last:.200}");
}

fn list(item: &str, len: usize) -> String {
    format!("[{}]", vec![item; len].join(","))
}

#[test]
fn a_reply_may_be_larger_than_the_memory_that_is_left() {
    let (len, ones) = (96 * MIB, "AQEB");
    let request =
        format!(r#"{{"op":"contiguous","args":[{{"dtype":"u8","shape":[{len}],"strides":[0],"data":"AQ=="}}]}}"#);
    let reply = replies("cpu", CAP, "1", &[&request]).remove(0);
    assert!(reply.ends_with(&format!(r#""data":"{}"}}]}}"#, ones.repeat(len / 3))), "{reply:.200}");
}

#[test]
fn a_result_that_cannot_be_fetched_from_its_device_is_an_error() {
    let request =
        r#"{"op":"contiguous","args":[{"dtype":"f64","shape":[4194304],"strides":[0],"data":"AAAAAAAAAAA="}]}"#;
    let reply = replies("interpreter", 72 * MIB, "1", &[request]).remove(0);
    assert!(reply.contains("the cpu has no room"), "{reply:.200}");
}

#[test]
fn a_line_that_does_not_fit_is_an_error() {
    assert_refused(&"x".repeat(CAP), "no room");
}

#[test]
fn a_long_array_is_an_error() {
    assert_refused(&format!(r#"{{"op":"add","args":[{}]}}"#, list("[1]", 4 * MIB)), "no room");
}

#[test]
fn a_long_word_or_number_is_an_error() {
    let word = "\u{7f}".repeat(32 * MIB);
    assert_refused(&format!(r#"{{"op":"{word}"}}"#), "limit of 4096");
    assert_refused(&format!(r#"{{"{word}":1}}"#), "limit of 4096");
    assert_refused(&format!(r#"{{"op":"neg","args":[{{"float":{{"data":"{word}"}}}}]}}"#), "a float is");
    assert_refused(&format!(r#"{{"op":"neg","args":[0.{}]}}"#, "1".repeat(100 * MIB)), "no room");
}

#[test]
fn data_of_any_length_is_survived() {
    // Some JSON writers escape a slash, and then the string cannot be read in place.
    for (dtype, start) in [("f32", r"AAA\/"), ("bool", "AAAA")] {
        assert_survives_growth(23..=24, |quads| {
            let data = format!("{start}{}", "AAAA".repeat(quads - 1));
            format!(r#"{{"op":"any","args":[{{"dtype":"{dtype}","shape":[],"strides":[],"data":"{data}"}}]}}"#)
        });
    }
}

#[test]
fn random_storage_of_any_length_is_survived() {
    assert_survives_growth(22..=25, |len| {
        format!(r#"{{"op":"sum","args":[{{"dtype":"c64","shape":[{len}],"len":{len},"uniform":[0,1]}}]}}"#)
    });
}

#[test]
fn any_number_of_tiny_tensors_is_survived() {
    let tiny = r#"{"dtype":"u8","shape":[1],"data":"AQ=="}"#;
    for op in ["cat", "foreach_neg"] {
        assert_survives_growth(11..=16, |len| format!(r#"{{"op":"{op}","args":[{}]}}"#, list(tiny, len)));
    }
}

#[test]
fn a_list_of_numbers_is_survived_while_threads_start() {
    let x = r#"{"dtype":"u8","shape":[],"data":"AQ=="}"#;
    let request = |step: usize| format!(r#"{{"op":"foreach_add","args":[{x},{}]}}"#, list("1", step * 8000));
    let requests: Vec<_> = (1..=16).map(request).collect();
    let replies = replies("cpu", 210 * MIB, "2", &requests.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(replies[0].starts_with(r#"{"results":"#) && replies[15].contains("no room"));
}

#[test]
fn a_list_whose_operands_or_results_fill_the_memory_is_survived() {
    let stored = r#"{"dtype":"f32","shape":[],"strides":[],"len":4096,"uniform":[0,1]}"#;
    assert_survives_growth(10..=14, |len| format!(r#"{{"op":"foreach_neg","args":[{}]}}"#, list(stored, len)));
    let broadcast = r#"{"dtype":"f32","shape":[4096],"strides":[0],"data":"AAAAAA=="}"#;
    assert_survives_growth(10..=14, |len| format!(r#"{{"op":"foreach_neg","args":[{}]}}"#, list(broadcast, len)));
}
