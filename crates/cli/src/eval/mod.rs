//! `polyop eval`: one JSON reply for each line of JSON.

mod count;
mod line;
mod reply;
mod room;
mod tensor;
mod value;
mod work;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use polyop::table::{Call, Form};
use polyop::{Device, Generator};
use reply::{Fetched, Reply};
use serde::Deserialize;
use serde_json::Value as Json;
use tensor::Source;
use value::Value;

/// A bound on the memory that one value of a request takes on its way through the parser, the op and the reply, apart
/// from a tensor's elements. The tests in `capped.rs` try it.
const BYTES_PER_VALUE: usize = 2048;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    op: String,
    #[serde(default)]
    args: Vec<Json>,
    #[serde(default)]
    options: BTreeMap<String, Json>,
    #[serde(default)]
    time: bool,
}

pub fn serve(mut input: impl BufRead, out: &mut impl Write, device: &Device) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    while let Some(line) = line::read(&mut input)? {
        if line.as_ref().is_ok_and(|line| json_of(line).is_empty()) {
            continue;
        }
        let reply = line.and_then(parse).and_then(|(request, spare)| answer(request, spare, device));
        // A reply goes out as it is encoded, so its text takes no memory.
        serde_json::to_writer(&mut out, &reply.unwrap_or_else(|error| Reply::Error(format!("{error:#}"))))
            .map_err(io::Error::from)?;
        writeln!(out)?;
        out.flush()?;
    }
    Ok(())
}

fn json_of(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// The request, and how many bytes must stay spare for its values beside its tensors' elements.
fn parse(line: Vec<u8>) -> Result<(Request, usize)> {
    let json = json_of(&line);
    // The parser gathers a long number, or a string with escapes, in a buffer that grows by doubling.
    let buffer = 2 * json.len();
    room::check(buffer)?;
    let spare = BYTES_PER_VALUE * count::values(json).context("the line is no request")?;
    if spare > 1 << 20 {
        room::start_threads()?;
    }
    // This time the strings are also kept.
    room::check(buffer + json.len() + spare)?;
    Ok((serde_json::from_slice(json).context("the line is no request")?, spare))
}

fn answer(request: Request, spare: usize, device: &Device) -> Result<Reply> {
    let source = &mut Source { device, generator: Generator::new(0), spare };
    let args = request
        .args
        .into_iter()
        .enumerate()
        .map(|(index, arg)| Value::decode(arg, source).with_context(|| format!("{}: operand {index}", request.op)));
    let mut args = args.collect::<Result<Vec<_>>>()?;
    let options = request.options.into_iter().map(|(name, option)| {
        Ok((Value::decode(option, source).with_context(|| format!("{}: option {name}", request.op))?, name))
    });
    let mut options = options.collect::<Result<Vec<_>>>()?;
    let tensors = args.iter().chain(options.iter().map(|(value, _)| value)).flat_map(Value::tensors);
    let widest = tensors.map(|tensor| tensor.dtype().size()).max().unwrap_or(0);

    let in_op = |error: polyop::Error| error.in_op(request.op.clone());
    let operands: Vec<_> = args.iter_mut().map(Value::argument).collect::<Result<_, _>>().map_err(in_op)?;
    let named = options.iter_mut().map(|(value, name)| Ok((name.as_str(), value.argument()?)));
    let named: Vec<_> = named.collect::<Result<_, _>>().map_err(in_op)?;
    let inputs = operands.iter().chain(named.iter().filter(|(name, _)| *name != "out").map(|(_, value)| value));
    let elements = work::elements(&request.op, inputs)?;
    let mut call = Call::new(&request.op, operands, named)?.on(device);
    if call.form() == Form::Foreach && device.backend().name() != "cuda" {
        // A list's results are allocated in turn with small things, one of which could find the memory full. Promotion
        // can make a float of any integer, and a complex number of that.
        room::check(elements * (2 * widest).clamp(8, 16) + spare)?;
    }
    if request.time {
        return Ok(Reply::Seconds(seconds_per_call(&mut call, device)?));
    }
    let (created, form) = (call.run()?, call.form());
    device.synchronize()?;
    drop(call);
    let destination = match form {
        Form::InPlace | Form::ForeachInPlace => args.first(),
        _ => options.iter().find(|(_, name)| name == "out").map(|(value, _)| value),
    };
    let written = destination.into_iter().flat_map(Value::tensors).map(tensor::Stored::fetch);
    // Another device's results are copied to the host.
    let check_room = |tensor: Result<_>| {
        if device.is_cpu() { tensor } else { tensor.and_then(|tensor| room::check(spare).map(|()| tensor)) }
    };
    let fetched = written.chain(created.iter().map(Fetched::of));
    Ok(Reply::Results(fetched.map(check_room).collect::<Result<_>>()?))
}

/// The median of five batches of about 10 ms, after a warm-up.
fn seconds_per_call(call: &mut Call<'_>, device: &Device) -> Result<f64> {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call.run().map(drop))?;
        device.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / f64::from(calls))
    };
    batch(2)?;
    let calls = (0.01 / batch(2)?).round().clamp(1.0, 1e6) as u32;
    let mut times = (0..5).map(|_| batch(calls)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}
