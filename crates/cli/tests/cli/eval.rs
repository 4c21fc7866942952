//! `polyop eval`, `info` and `ops`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::{DOUBLE, DOUBLED, devices, polyop, run};

#[test]
fn every_device_answers_and_outlives_bad_lines() {
    let by_zero = DOUBLE.replace("mul", "remainder").replace(", 2]", ", 0]");
    let input = ["not json", DOUBLE, &by_zero, "", DOUBLE].join("\n");
    for device in devices() {
        let replies = run(&mut polyop(&["eval", "--device", device]), &input).replies();
        assert_eq!(replies.len(), 4);
        assert!(replies[0]["error"].as_str().unwrap().contains("no request"));
        assert!(replies[2]["error"].as_str().unwrap().contains("division by zero"));
        assert_eq!([1, 3].map(|line| &replies[line]["results"][0]["data"]), [DOUBLED; 2]);
    }
}

#[test]
fn requests_past_a_limit_are_refused_at_once() {
    let broadcast =
        |shape: &[u64]| json!({ "dtype": "u8", "shape": shape, "strides": vec![0; shape.len()], "data": "AQ==" });
    let (column, row) = (broadcast(&[1 << 30, 1]), broadcast(&[1 << 30]));
    let cases = [
        (json!({ "op": "neg", "args": [broadcast(&[1; 33])] }).to_string(), "limit of 32"),
        (json!({ "op": "sum", "args": [broadcast(&[1 << 50])] }).to_string(), "limit of 68719476736"),
        (json!({ "op": "dist", "args": [column, row] }).to_string(), "limit of 68719476736"),
        (json!({ "op": "dist", "args": [column], "options": { "b": row } }).to_string(), "limit of 68719476736"),
        (json!({ "op": "foreach_norm", "args": [vec![&row; 1000]] }).to_string(), "limit of 68719476736"),
        (format!(r#"{{"op": "neg", "args": [{}0]}}"#, "0,".repeat(1 << 24)), "limit of 16777216"),
        (json!({ "op": "add", "args": vec![1; 100_000] }).to_string(), "too many"),
        (format!(r#"{{"op": "neg", "args": {}"#, "[".repeat(100_000)), "recursion limit"),
    ];
    let input = cases.each_ref().map(|(request, _)| request.as_str()).join("\n");
    let replies = run(&mut polyop(&["eval", "--device", "cpu"]), input).replies();
    assert_eq!(replies.len(), cases.len());
    for (reply, (_, words)) in replies.iter().zip(cases) {
        assert!(reply["error"].as_str().unwrap().contains(words), "{reply}");
    }
}

#[test]
fn operands_that_do_not_broadcast_are_not_counted_as_if_they_did() {
    let zeros =
        |shape: &[u64]| json!({ "dtype": "u8", "shape": shape, "strides": vec![0; shape.len()], "data": "AA==" });
    let (column, row) = (zeros(&[1 << 19, 1]), zeros(&[1, 1 << 19]));
    let requests = [
        json!({ "op": "index_select", "args": [column, zeros(&[1 << 19])], "options": { "dim": 0 } }),
        json!({ "op": "gather", "args": [column, row], "options": { "dim": 1 } }),
        json!({ "op": "foreach_neg", "args": [[column, row]] }),
        json!({ "op": "sum", "args": [column], "options": { "dim": 1, "out": {
            "dtype": "i64", "shape": [1 << 19], "len": 1 << 19, "uniform": [0, 1]
        } } }),
    ];
    let input = requests.each_ref().map(ToString::to_string).join("\n");
    let replies = run(&mut polyop(&["eval", "--device", "cpu"]), input).replies();
    assert_eq!(replies.iter().map(|reply| reply.get("error")).collect::<Vec<_>>(), [None; 4]);
}

#[test]
fn a_plain_float_is_read_to_its_last_bit() {
    let mut rng = fastrand::Rng::with_seed(1);
    let floats: Vec<_> = (0..1000).map(|_| f64::from_bits(rng.u64(..f64::INFINITY.to_bits()))).collect();
    let one = json!({ "dtype": "f64", "shape": [1], "data": BASE64_STANDARD.encode(1_f64.to_le_bytes()) });
    let requests: Vec<_> = floats.iter().map(|x| format!(r#"{{"op": "mul", "args": [{one}, {x:e}]}}"#)).collect();
    let replies = run(&mut polyop(&["eval", "--device", "cpu"]), requests.join("\n")).replies();
    assert_eq!(replies.len(), floats.len());
    for (reply, x) in replies.iter().zip(floats) {
        assert_eq!(reply["results"][0]["data"], BASE64_STANDARD.encode(x.to_le_bytes()), "{x:e}");
    }
}

#[test]
#[ignore = "needs 3 GB"]
fn a_line_past_the_size_limit_is_refused_even_if_it_starts_blank() {
    let mut input = vec![b' '; 1 << 30];
    input.extend(format!("{DOUBLE}\n{DOUBLE}").bytes());
    let replies = run(&mut polyop(&["eval", "--device", "cpu"]), input).replies();
    assert!(replies[0]["error"].as_str().unwrap().contains("longer than the limit"));
    assert_eq!(replies[1]["results"][0]["data"], DOUBLED);
}

#[test]
fn the_interpreter_is_listed_but_never_the_best() {
    let info = run(&mut polyop(&["info"]), "").out;
    assert!(info.contains("  interpreter:0") && !info.contains("best: interpreter"), "{info}");
    let ops = run(&mut polyop(&["ops"]), "").out;
    let backends: Vec<_> = ops.lines().filter(|line| line.contains("backends:")).collect();
    assert!(backends.len() > 90 && backends.iter().all(|line| line.contains("interpreter")));
}
