//! Answers the race's timing requests with candle or ndarray, where they can express the workload.

mod candle;
mod nd;

use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, ValueEnum)]
enum Peer {
    Candle,
    Ndarray,
}

#[derive(Parser)]
struct Arguments {
    peer: Peer,
}

#[derive(Deserialize)]
struct Request {
    op: String,
    args: Vec<Value>,
    options: Map<String, Value>,
}

#[derive(Deserialize)]
struct Operand {
    dtype: String,
    shape: Vec<usize>,
    strides: Vec<usize>,
    offset: usize,
    len: usize,
    uniform: (f64, f64),
}

/// One call, with its operands built.
type Work = Box<dyn FnMut() -> Result<()>>;

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value["float"].as_str()?.parse().ok())
}

impl Request {
    fn dims(&self) -> Option<Vec<usize>> {
        let dim = self.options.get("dim")?;
        let rank = self.args.first()?["shape"].as_array()?.len() as i64;
        // A negative dim counts from the end.
        dim.as_i64().map(|dim| vec![dim.rem_euclid(rank) as usize]).or_else(|| Vec::deserialize(dim).ok())
    }
}

impl Operand {
    /// Its storage, evenly spread over its range in no order.
    fn values(&self) -> impl Iterator<Item = f64> {
        let (low, high) = self.uniform;
        (0..self.len).map(move |index| low + (high - low) * (index as f64 * 0.618_033_988_749_895).fract())
    }
}

/// The median of five batches of about 10 ms, after a warm-up.
fn seconds_per_call(mut work: Work) -> Result<f64> {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| work()).map(|()| start.elapsed().as_secs_f64() / f64::from(calls))
    };
    batch(2)?;
    let calls = (0.01 / batch(2)?).max(1.0) as u32;
    let mut times = (0..5).map(|_| batch(calls)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}

fn main() -> Result<()> {
    let peer = Arguments::parse().peer;
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let work = match peer {
            Peer::Candle => candle::work(request),
            Peer::Ndarray => nd::work(request),
        };
        let reply = work.and_then(seconds_per_call).map(|seconds| json!({ "seconds": seconds }));
        println!("{}", reply.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}
