//! `polyop show` and `polyop convert`.

use polyop::c64;
use polyop::prelude::*;
use polyop_files as files;

use crate::{polyop, run};

#[test]
fn a_file_is_shown_alike_after_each_conversion() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let command = |arguments: &[&str]| run(polyop(arguments).current_dir(&folder), "");
    let tensors = [
        ("z", Tensor::from_vec(vec![c64::new(3.0, 4.0)], [])?),
        ("gaps", Tensor::from_vec(vec![f32::NAN, -1.5, 2.0, f32::NAN], [2, 2])?),
        ("none", Tensor::from_vec(Vec::<u8>::new(), [0, 3])?),
    ];
    files::save_with_metadata(folder.path().join("a.safetensors"), tensors, &[("by".into(), "test".into())].into())?;
    let table = "z     c64   []                  magnitudes 5.0 to 5.0\n\
                 gaps  f32   [2, 2]              -1.5 to 2.0, and 2 NaN\n\
                 none  u8    [0, 3]              empty\n";
    assert_eq!(command(&["show", "a.safetensors"]).out, format!("# by: test\n{table}"));
    for (from, to, note) in [("a.safetensors", "b.NPZ", true), ("b.NPZ", "c.safetensors", false)] {
        let ran = command(&["convert", from, to]);
        assert_eq!((ran.code, ran.err.contains("metadata")), (Some(0), note));
        assert_eq!(command(&["show", to]).out, table);
    }
    Ok(())
}

#[test]
fn a_failed_conversion_exits_with_1_and_writes_nothing() -> anyhow::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::ones([3], DType::BF16, &Device::cpu())?);
    files::save(folder.path().join("a.safetensors"), [("x", &x), ("y", &x)])?;
    for (from, to, words) in [
        ("missing.npy", "b.npz", "missing.npy"),
        ("a.safetensors", "b.npy", "b.npy: a .npy holds one tensor, not 2"),
        ("a.safetensors", "b.npz", "b.npz: tensor \"x\" is bf16"),
        ("a.safetensors", "b.csv", "b.csv: the name must end in"),
    ] {
        let ran = run(polyop(&["convert", from, to]).current_dir(&folder), "");
        assert!(ran.code == Some(1) && ran.err.contains(words), "{ran:?}");
        assert_eq!(std::fs::read_dir(&folder)?.count(), 1);
    }
    Ok(())
}

#[test]
fn a_conversion_casts_only_the_floats() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (half, ids) = (Tensor::full([2], 1.5, DType::BF16, &Device::cpu())?, Tensor::from_vec(vec![7], [1])?);
    files::save(folder.path().join("a.safetensors"), [("half", half), ("ids", ids)])?;
    let convert =
        |dtype| run(polyop(&["convert", "a.safetensors", "b.npz", "--floats", dtype]).current_dir(&folder), "");
    assert!(convert("i32").err.contains("but not i32"));
    assert_eq!(convert("f32").code, Some(0));
    let loaded = files::load(folder.path().join("b.npz"), &Device::cpu())?;
    assert_eq!((loaded["half"].to_vec::<f32>()?, loaded["ids"].to_vec::<i32>()?), (vec![1.5; 2], vec![7]));
    Ok(())
}
