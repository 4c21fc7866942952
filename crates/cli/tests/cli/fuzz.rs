//! Seeded nonsense, which must get an answer or an error and never a crash.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use polyop::table::{self, Schema};
use polyop::{DType, Device};
use polyop_interpreter as _;
use serde_json::{Value as Json, json};

use crate::{DOUBLE, DOUBLED, polyop, run};

const OPTIONS: [&str; 16] = [
    "dim",
    "keepdim",
    "out",
    "p",
    "alpha",
    "value",
    "correction",
    "maxnorm",
    "dtype",
    "shape",
    "seed",
    "low",
    "high",
    "rounding_mode",
    "min",
    "",
];

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// Small, or too large for any work to start.
fn integer(rng: &mut Rng) -> Json {
    let limits = [json!(1_u64 << 50), json!(1_u64 << 62), json!(i64::MAX), json!(i64::MIN), json!(u64::MAX)];
    if rng.u32(..8) == 0 { pick(rng, &limits) } else { json!(rng.i32(-3..4)) }
}

fn tensor(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Json {
    let dtype = if rng.u32(..4) == 0 { pick(rng, DType::ALL) } else { dtype };
    let len = shape.iter().product::<usize>() * dtype.size();
    let bytes: Vec<_> = (0..len)
        .map(|_| rng.u8(..=pick(&mut rng.clone(), &[1, 1, if dtype == DType::Bool { 1 } else { 255 }])))
        .collect();
    let mut tensor = json!({ "dtype": dtype.name(), "shape": shape, "data": BASE64_STANDARD.encode(bytes) });
    match rng.u32(..24) {
        0 => tensor["offset"] = integer(rng),
        1 => tensor["strides"] = shape.iter().map(|_| integer(rng)).collect(),
        2..6 => {
            tensor["shape"] = shape.iter().map(|&len| if rng.bool() { json!(len) } else { integer(rng) }).collect();
            tensor["strides"] = json!(vec![0; shape.len()]);
        }
        6 => tensor[pick(rng, &["dtype", "shape", "strides", "data", "len", "uniform"])] = value(rng, dtype, shape),
        7 => {
            tensor = json!({ "dtype": dtype.name(), "shape": shape, "len": integer(rng), "uniform": [integer(rng), integer(rng)] })
        }
        _ => {}
    }
    tensor
}

fn value(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Json {
    let float = |rng: &mut Rng| pick(rng, &["nan", "inf", "-inf", "-0.0", "0.5", "2", "1e308", "5e-324", "x"]);
    match rng.u32(..10) {
        0 => pick(rng, &[json!(null), json!(true), json!(false), json!({})]),
        1 => json!({ "float": float(rng) }),
        2 => json!({ "complex": [float(rng), float(rng)] }),
        3 => json!(pick(rng, &["floor", "trunc", "f16", "c64", "bool", "i8", "\u{1f980}"])),
        4 => (0..rng.u32(..3)).map(|_| value(rng, dtype, shape)).collect(),
        5 => (0..rng.u32(..4)).map(|_| integer(rng)).collect(),
        6 => tensor(rng, dtype, shape),
        _ => integer(rng),
    }
}

/// A request that is mostly what the op's signature asks for, so that it gets past the first checks.
fn request(rng: &mut Rng, ops: &[&Schema]) -> Vec<u8> {
    let (op, dtype) = (pick(rng, ops), pick(rng, DType::ALL));
    let (name, signature) = (op.spelling(pick(rng, op.forms())), op.signature());
    let (operands, own_options) = signature.split_once(';').unwrap_or((&signature, ""));
    let shape: Vec<_> = (0..rng.u32(..4)).map(|_| rng.usize(..4)).collect();
    let arity = if operands.ends_with('(') { 0 } else { operands.split(',').count() };
    let args: Json = (0..if rng.u32(..16) == 0 { rng.usize(..5) } else { arity })
        .map(|number| match rng.u32(..8) {
            0 => value(rng, dtype, &shape),
            _ if name.starts_with("foreach") || operands.contains("list") => {
                (0..2).map(|_| tensor(rng, dtype, &shape)).collect()
            }
            _ if operands.contains("index") && number == 1 => tensor(rng, DType::U8, &shape),
            _ => tensor(rng, dtype, &shape),
        })
        .collect();
    let mut options = json!({});
    let own = own_options
        .trim_end_matches(')')
        .split(',')
        .map(|option| option.trim().split_once('=').unwrap_or((option.trim(), "")));
    for (option, default, percent) in
        OPTIONS.iter().map(|&option| (option, "", 1)).chain(own.map(|(name, default)| (name, default, 70)))
    {
        if rng.u32(..100) < if option.is_empty() { 1 } else { percent } {
            options[option] = match (rng.bool(), default) {
                (false, _) => value(rng, dtype, &shape),
                (true, "true" | "false") => json!(rng.bool()),
                (true, words) if words.contains('/') => json!(pick(rng, &Vec::from_iter(words.split('/')))),
                (true, _) => integer(rng),
            };
        }
    }
    if rng.u32(..8) == 0 {
        options["out"] = tensor(rng, dtype, &shape);
    }
    let mut line = json!({ "op": name, "args": args, "options": options }).to_string().into_bytes();
    let place = rng.usize(1..line.len());
    match rng.u32(..24) {
        0 => line.truncate(place),
        1 => line[place] = rng.u8(b' '..),
        _ => {}
    }
    line
}

#[test]
fn every_request_gets_one_reply() {
    const COUNT: usize = 40_000;
    let (mut rng, ops) = (Rng::with_seed(6), table::ops());
    let requests: Vec<_> = (0..COUNT).map(|_| request(&mut rng, &ops)).chain([DOUBLE.into()]).collect();
    for device in ["cpu", "interpreter"] {
        let ran = run(&mut polyop(&["eval", "--device", device]), requests.join(&b'\n'));
        let replies = ran.replies();
        if let Some(fatal) = requests.get(replies.len()) {
            panic!("{device} did not answer {}\n{}", String::from_utf8_lossy(fatal), ran.err);
        }
        assert_eq!(replies[COUNT]["results"][0]["data"], DOUBLED);
        let count = |key| replies.iter().filter(|reply| reply.get(key).is_some()).count();
        assert_eq!(count("results") + count("error"), COUNT + 1);
        assert!(count("results") > COUNT / 5, "only {} requests reached a kernel", count("results"));
        // The interpreter reports an access outside a tensor's memory this way.
        assert!(!ran.out.contains("outside every allocation"));
    }
}

#[test]
fn a_device_name_opens_the_device_it_spells_or_is_an_error() {
    let pieces = [
        "cpu",
        "CPU",
        "interpreter",
        ":",
        ":",
        "0",
        "00",
        "1",
        "-1",
        "+",
        " ",
        "\0",
        "\u{130}",
        "18446744073709551616",
    ];
    let (mut rng, mut opened) = (Rng::with_seed(6), 0);
    for _ in 0..100_000 {
        let name: String = (0..rng.u32(..5)).map(|_| pick(&mut rng, &pieces)).collect();
        let (backend, ordinal) = name.split_once(':').unwrap_or((&name, "0"));
        let (backend, ordinal) = (backend.trim().to_ascii_lowercase(), ordinal.trim());
        let digits = ordinal.strip_prefix('+').unwrap_or(ordinal);
        let valid = ["cpu", "interpreter"].contains(&backend.as_str())
            && !digits.is_empty()
            && digits.bytes().all(|digit| digit == b'0');
        let device = name.parse::<Device>().ok();
        assert_eq!(
            device.as_ref().map(|device| device.backend().name()),
            valid.then_some(backend.as_str()),
            "{name:?}"
        );
        if let Some(device) = device {
            assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
            opened += 1;
        }
    }
    assert!(opened > 1000);
}
