//! `polyop eval`: one JSON reply for each line of JSON.

mod tensor;
mod value;

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use polyop::table::{Call, Form};
use polyop::{Device, Generator};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tensor::Wire;
use value::Value;

/// The longest request, in bytes.
const MAX_REQUEST: u64 = 1 << 30;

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

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Results(Vec<Wire>),
    Seconds(f64),
    Error(String),
}

pub fn serve(mut input: impl BufRead, out: &mut impl Write, device: &Device) -> Result<()> {
    let mut line = Vec::new();
    while input.by_ref().take(MAX_REQUEST).read_until(b'\n', &mut line)? > 0 {
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let too_long = line.len() as u64 == MAX_REQUEST && !line.ends_with(b"\n");
        if too_long || !text.is_empty() {
            let reply = if too_long {
                input.skip_until(b'\n')?;
                Err(anyhow!("the request is longer than the limit of {MAX_REQUEST} bytes"))
            } else {
                answer(text, device)
            };
            let reply = reply.unwrap_or_else(|error| Reply::Error(format!("{error:#}")));
            writeln!(out, "{}", serde_json::to_string(&reply)?)?;
            out.flush()?;
        }
        line.clear();
    }
    Ok(())
}

fn answer(line: &[u8], device: &Device) -> Result<Reply> {
    let request: Request = serde_json::from_slice(line).context("the line is no request")?;
    let generator = &mut Generator::new(0);
    let args = request.args.into_iter().enumerate().map(|(index, arg)| {
        Value::decode(arg, device, generator).with_context(|| format!("{}: operand {index}", request.op))
    });
    let mut args = args.collect::<Result<Vec<_>>>()?;
    let options = request.options.into_iter().map(|(name, option)| {
        Ok((Value::decode(option, device, generator).with_context(|| format!("{}: option {name}", request.op))?, name))
    });
    let mut options = options.collect::<Result<Vec<_>>>()?;

    let operands = args.iter_mut().map(Value::argument).collect::<Result<_, _>>();
    let named =
        options.iter_mut().map(|(value, name)| Ok((name.as_str(), value.argument()?))).collect::<polyop::Result<_>>();
    let in_op = |error: polyop::Error| error.in_op(request.op.clone());
    let mut call = Call::new(&request.op, operands.map_err(in_op)?, named.map_err(in_op)?)?.on(device);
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
    let written = destination.into_iter().flat_map(Value::tensors).map(tensor::Stored::encode);
    Ok(Reply::Results(written.chain(created.iter().map(Wire::of)).collect::<Result<_>>()?))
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
