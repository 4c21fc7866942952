//! Tensor files. `scripts/exchange_files.py` also holds them against NumPy and the Python `safetensors`.

use std::collections::BTreeMap;
use std::path::Path;

use polyop::prelude::*;
use polyop::{ErrorKind, Result, c64};
use polyop_files::{self as files, TensorFile};

fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let len = (header.len() as u32 + 1).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &len[..if version == 1 { 2 } else { 4 }], header.as_bytes(), b"\n", data].concat()
}

fn plain_npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), data)
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn load(folder: &Path, name: &str, bytes: &[u8]) -> Result<BTreeMap<String, Tensor>> {
    std::fs::write(folder.join(name), bytes).unwrap();
    files::load(folder.join(name), &Device::cpu())
}

#[test]
fn views_on_any_device_come_back_in_their_logical_order() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    for (device, (name, lacking)) in [Device::cpu(), Device::best()]
        .iter()
        .flat_map(|device| [(device, ("a.SafeTensors", DType::C128)), (device, ("a.npz", DType::BF16))])
    {
        for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != lacking) {
            let x = Tensor::from_vec(vec![0_u8, 1, 2, 3, 4, 5], [2, 3])?.cast(dtype)?.to(device)?;
            let views = [
                ("t", x.t()?),
                ("a/é", x.flip([1])?),
                ("0-dim", x.select(0, 1)?.select(0, 1)?),
                ("", x.narrow(0, 0, 0)?),
            ];
            files::save(folder.path().join(name), views.clone())?;
            let loaded = files::load(folder.path().join(name), device)?;
            for ((name, view), want) in views.iter().zip([&[0, 3, 1, 4, 2, 5][..], &[2, 1, 0, 5, 4, 3], &[4], &[]]) {
                let want = Tensor::from_vec(want.to_vec(), view.shape())?.cast(dtype)?;
                let got = &loaded[*name];
                assert_eq!((got.dtype(), got.shape(), got.device()), (dtype, view.shape(), device));
                assert_eq!(got.to_bytes()?, want.to_bytes()?, "{name} of {dtype}");
            }
        }
    }
    Ok(())
}

#[test]
fn other_programs_layouts_load() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    for version in 1..=3 {
        let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }";
        let x = &load(folder.path(), "x.npy", &npy(version, header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]))?["x"];
        assert_eq!((x.shape(), x.to_vec::<i16>()?), (&[2, 3][..], vec![1, 2, 3, 4, 5, 256]));
    }
    let complex = plain_npy("'>c8'", "()", &[1.0_f32.to_be_bytes(), 2.0_f32.to_be_bytes()].concat());
    assert_eq!(load(folder.path(), "z.npy", &complex)?["z"].item::<c64>()?, c64::new(1.0, 2.0));

    let header = r#"{"b": {"dtype": "U32", "shape": [], "data_offsets": [2, 6]}, "__metadata__": {"k": "v"},
        "odd": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}"#;
    let error = load(folder.path(), "m.safetensors", &safetensors(header, &[9, 9, 7, 1, 0, 0])).unwrap_err();
    assert!(error.to_string().ends_with("m.safetensors: tensor \"odd\": polyop has no dtype F8_E4M3"), "{error}");
    let mut file = TensorFile::open(folder.path().join("m.safetensors"))?;
    assert_eq!((file.names(), &file.metadata()["k"][..]), (vec!["odd".into(), "b".into()], "v"));
    assert_eq!(file.load("b", &Device::cpu())?.item::<u32>()?, 263);
    Ok(())
}

#[test]
fn a_bad_file_is_named_with_the_cause() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let huge = r#"{"x": {"dtype": "U8", "shape": [1099511627776], "data_offsets": [0, 1099511627776]}}"#;
    for (name, bytes, cause) in [
        ("a.pt", vec![0x80, 2], "pickled"),
        ("a.txt", vec![], "must end in"),
        ("a.npy", vec![], "empty"),
        ("a.npy", vec![0x80, 0, 0, 0], "not in the .npy format"),
        ("a.npy", vec![0x80, 4, 0x95], "pickled"),
        ("a.npy", b"PK\x03\x04".repeat(9), "not in the .npy format"),
        ("a.npy", plain_npy("'|O'", "(1,)", &[0x80]), "pickled"),
        ("a.npy", plain_npy("'<U3'", "(1,)", &[0; 12]), "no dtype '<U3'"),
        ("a.npy", plain_npy(&"[".repeat(900), "(1,)", &[]), "records"),
        ("a.npy", plain_npy("'<f4'", "(3,)", &[0; 11]), "takes 12 bytes, but there are 11"),
        ("a.npy", plain_npy("'<f4'", "(4294967296, 4294967296)", &[]), "cut short"),
        ("a.npy", plain_npy("'|b1'", "(1,)", &[2]), "a bool is 0 or 1"),
        ("a.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff".into(), "cut short"),
        ("a.npz", plain_npy("'<f4'", "(0,)", &[]), "not in the .npz format"),
        ("a.safetensors", vec![], "cut short"),
        ("a.safetensors", b"version https://git-lfs".into(), "starts with \"version \""),
        ("a.safetensors", safetensors(huge, &[0]), "take 1099511627776 bytes, but there are 1"),
        ("a.safetensors", safetensors("[", &[]), "no valid safetensors header"),
    ] {
        let message = load(folder.path(), name, &bytes).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    let error = TensorFile::open(folder.path().join("missing.npz")).unwrap_err();
    assert!(error.kind() == ErrorKind::File && error.to_string().contains("missing.npz"));
    Ok(())
}

#[test]
fn a_damaged_file_never_panics_and_one_cut_short_never_loads() -> anyhow::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::ones([2, 3], DType::F32, &Device::cpu())?);
    for name in ["x.npy", "x.npz", "x.safetensors"] {
        files::save_one(folder.path().join(name), &x)?;
        let whole = std::fs::read(folder.path().join(name))?;
        for index in 0..whole.len() {
            assert!(load(folder.path(), name, &whole[..index]).is_err(), "{index} bytes of {name}");
            let mut damaged = whole.clone();
            damaged[index] ^= 0x41;
            // Only an archive has a checksum.
            for tensor in load(folder.path(), name, &damaged).unwrap_or_default().values().filter(|_| name == "x.npz") {
                assert_eq!(tensor.to_bytes()?, x.to_bytes()?, "byte {index}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_old_file_and_no_other() -> anyhow::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::ones([100_000], DType::F32, &Device::cpu())?);
    let (path, half) = (folder.path().join("a.npz"), x.cast(DType::BF16)?);
    std::fs::write(&path, "old")?;
    for (second, cause) in [(("y", &half), "\"y\" is bf16"), (("x", &x), "two tensors")] {
        assert!(files::save(&path, [("x", &x), second]).unwrap_err().to_string().contains(cause));
        assert_eq!((std::fs::read_to_string(&path)?, std::fs::read_dir(&folder)?.count()), ("old".into(), 1));
    }
    Ok(())
}

#[test]
fn bytes_must_fill_the_shape() {
    let error = Tensor::from_bytes(&[0; 7], DType::F32, [2]).unwrap_err();
    assert_eq!(error.to_string(), "from_bytes: shape [2] of f32 has 8 bytes, but the data has 7");
}

#[test]
fn a_member_that_is_shorter_than_its_archive_says_is_an_error() -> anyhow::Result<()> {
    // Its one member inflates to the six magic bytes of a `.npy`, but is listed with 100.
    let error = load(tempfile::tempdir()?.path(), "a.npz", include_bytes!("short.npz")).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
    Ok(())
}

#[test]
fn the_same_tensors_and_metadata_give_the_same_file() -> anyhow::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::from_vec(vec![1, 2], [2])?);
    let (path, metadata) =
        (folder.path().join("a.safetensors"), (0..20).map(|n| (n.to_string(), "x".into())).collect());
    let save = || files::save_with_metadata(&path, [("x", &x)], &metadata).map(|()| std::fs::read(&path).unwrap());
    assert_eq!(save()?, save()?);
    assert_eq!(TensorFile::open(&path)?.metadata(), metadata);
    Ok(())
}

#[test]
fn a_save_over_a_directory_leaves_no_file() -> anyhow::Result<()> {
    let (folder, x) = (tempfile::tempdir()?, Tensor::from_vec(vec![1], [1])?);
    std::fs::create_dir(folder.path().join("a.npz"))?;
    assert!(files::save_one(folder.path().join("a.npz"), &x).unwrap_err().to_string().contains("directory"));
    assert_eq!(folder.path().read_dir()?.count(), 1);
    Ok(())
}
