//! The parts of the manual that are no doctests: excerpts, tables of calls, and links.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// The files with an extension, in a folder and below it.
fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{folder}/**/*.{extension}", glob::Pattern::escape(env!("CARGO_MANIFEST_DIR")));
    glob::glob(&pattern).unwrap().map(Result::unwrap).collect()
}

fn pages() -> Vec<PathBuf> {
    [files("docs", "md"), vec![root().join("README.md"), root().join("examples/gpt2/README.md")]].concat()
}

/// What stands between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

#[test]
fn code_that_is_no_doctest_is_an_excerpt_of_the_source() {
    let source: String = files("crates", "rs").iter().map(|file| without_spaces(&read(file))).collect();
    let manual: String = pages().iter().map(read).collect();
    assert!(manual.contains("```rust,ignore"));
    for excerpt in between(&manual, "```rust,ignore", "```") {
        assert!(source.contains(&without_spaces(excerpt)), "no source file has this code:{excerpt}");
    }
}

#[test]
fn each_translation_from_pytorch_is_run_by_a_test() {
    let (page, test) = (read("docs/pytorch.md"), without_spaces(&read("tests/api/from_pytorch.rs")));
    let cells = page.lines().filter(|line| line.starts_with("| `")).filter_map(|line| line.split(" | ").nth(1));
    let calls: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(calls.len() > 100);
    for call in calls.into_iter().filter(|call| !call.starts_with("#[")) {
        assert!(test.contains(&format!("={};", without_spaces(call))), "the test lacks {call}");
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for page in pages() {
        let text = read(&page);
        for link in between(&text, "](", ")").chain(between(&text, "]: ", "\n")).filter(|link| !link.contains(':')) {
            let (file, heading) = link.trim().split_once('#').unwrap_or((link.trim(), ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{page:?} links to {link}");
        }
    }
}
