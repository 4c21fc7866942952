//! `polyop conform`.

use polyop::kernel::register_kernel;
use polyop::{Error, ErrorKind, ops};
use polyop_conformance::Suite;

use crate::{polyop, run};

// SAFETY: these kernels never succeed. They break three ops in this process, but not in the command.
register_kernel!(unsafe ops::add::op().stub(), "interpreter", |_, _| Err(Error::new(ErrorKind::Backend, "broken")));
register_kernel!(unsafe ops::clamp::op().stub(), "interpreter", |_, _| Err(Error::new(ErrorKind::Backend, "broken")));
register_kernel!(unsafe ops::var::op().stub(), "interpreter", |_, _| Err(Error::new(ErrorKind::Backend, "broken")));

#[test]
fn eval_replays_each_failure_that_a_report_prints() {
    let report = Suite::new().only(["add", "clamp", "var"]).cases(8).run(&polyop_interpreter::device().unwrap());
    let text = report.to_string();
    let request = |line: &str| {
        Some(line.strip_prefix("  echo '")?.strip_suffix("' | polyop eval --device interpreter:0")?.to_owned())
    };
    let requests: Vec<_> = text.lines().filter_map(request).collect();
    assert_eq!(requests.len(), 15 + 13 + 6);
    let replies = run(&mut polyop(&["eval", "--device", "interpreter:0"]), requests.join("\n")).replies();
    assert_eq!(replies.iter().filter(|reply| reply["results"][0]["data"].is_string()).count(), requests.len());
}

#[test]
fn the_table_has_a_row_for_each_op_and_a_column_for_each_dtype() {
    let ran = run(
        &mut polyop(&["conform", "--device", "interpreter", "--only", "gcd,adamw,foreach_erf_", "--cases", "3"]),
        "",
    );
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let rows: Vec<_> = ran.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[0], "bool u8 u16 u32 u64 i8 i16 i32 i64 f16 bf16 f32 f64 c64 c128");
    assert_eq!(rows[1], "adamw . . . . . . . . . ? ? ? ? . .");
    assert_eq!(rows[2], "erf 3 3 3 3 3 3 3 3 3 3 3 3 3 . .");
    assert_eq!(rows[3], "gcd . 3 3 3 3 3 3 3 3 . . . . . .");
    assert!(ran.out.contains("63 passed, 0 failed, 0 unsupported, 12 skipped"), "{}", ran.out);
}

#[test]
fn dtypes_narrow_a_run() {
    let ran =
        run(&mut polyop(&["conform", "--device", "cpu", "--only", "erf", "--dtypes", "F32,u8,c64", "--json"]), "");
    let entries = ran.replies()[0]["entries"].as_array().unwrap().clone();
    assert_eq!(entries.iter().map(|entry| entry["dtype"].as_str().unwrap()).collect::<Vec<_>>(), ["u8", "f32"]);
}

#[test]
fn a_run_of_no_cases_or_of_an_unknown_op_fails() {
    for options in [["--cases", "0"], ["--only", "adamw"]] {
        let ran = run(polyop(&["conform", "--device", "cpu"]).args(options), "");
        assert!(ran.code == Some(1) && ran.out.contains("did not judge"), "{ran:?}");
    }
    let ran = run(&mut polyop(&["conform", "--only", "neg, nge"]), "");
    assert!(ran.code == Some(2) && ran.err.contains(r#"there is no op "nge""#), "{ran:?}");
}

#[test]
fn the_bits_follow_the_seed_and_not_the_simd_level_or_the_threads() {
    let digest = |level, threads, seed| {
        let mut command = polyop(&["conform", "--device", "cpu", "--cases", "2", "--json", "--seed", seed]);
        let ran = run(command.env("POLYOP_CPU", level).env("RAYON_NUM_THREADS", threads), "");
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.replies()[0]["digest"].as_str().unwrap().to_owned()
    };
    let best = digest("", "4", "1");
    assert_eq!([digest("avx2", "1", "1"), digest("scalar", "3", "1")], [best.as_str(); 2]);
    assert_ne!(digest("", "4", "2"), best);
}

#[test]
fn a_reader_that_leaves_early_does_not_change_the_verdict() {
    for (cases, code) in [("1", 0), ("0", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = polyop(&["conform", "--device", "cpu", "--only", "neg", "--cases", cases]);
        let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(code));
    }
}

#[test]
fn jobs_give_the_report_of_one_process() {
    let report = |jobs| {
        let ran = run(
            &mut polyop(&[
                "conform",
                "--device",
                "cpu",
                "--only",
                "gcd,adamw,sum",
                "--cases",
                "5",
                "--json",
                "--jobs",
                jobs,
            ]),
            "",
        );
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.out
    };
    // There are fewer subjects than 40, so some jobs have none.
    assert_eq!([report("3"), report("40")], [report("1").as_str(); 2]);
    assert_eq!(run(&mut polyop(&["conform", "--jobs", "0"]), "").code, Some(2));
}

#[test]
fn the_failures_of_shares_join_in_the_suites_order() {
    let (suite, device) = (Suite::new().only(["add", "var"]).cases(1), polyop_interpreter::device().unwrap());
    let through_json = |report| serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
    let shares = (0..4).map(|index| through_json(suite.clone().share(index, 4).run(&device)));
    assert_eq!(polyop_conformance::Report::join(shares).to_string(), suite.run(&device).to_string());
}
