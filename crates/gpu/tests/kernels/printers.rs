//! Prints the corpus. `PTXAS` names NVIDIA's assembler, and `SPIRV_VAL` the validator of SPIR-V, to check what comes out.

use std::path::Path;
use std::process::Command;

use polyop_core::DType::*;
use polyop_core::Result;
use polyop_cuda::__private::Features;
use polyop_gpu::ir::Kernel;
use rayon::prelude::*;

use crate::collector::{LEAST, MOST};
use crate::corpus::kernels;

/// Has the tool that `variable` names accept each kernel, as a file in `folder`.
fn check(
    variable: &str,
    arguments: &[&str],
    folder: &str,
    kernels: &[Kernel],
    print: impl Fn(&Kernel) -> Vec<u8> + Sync,
) {
    let (tool, folder) = (std::env::var_os(variable), Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder));
    std::fs::create_dir_all(&folder).unwrap();
    kernels.par_iter().enumerate().for_each(|(index, kernel)| {
        let (bytes, file) = (print(kernel), folder.join(format!("{}_{index}", kernel.name)));
        assert!(bytes.windows(kernel.name.len()).any(|name| name == kernel.name.as_bytes()));
        let Some(tool) = &tool else { return };
        std::fs::write(&file, bytes).unwrap();
        let output = Command::new(tool).args(arguments).arg(&file).output().unwrap();
        assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    });
    if tool.is_none() {
        eprintln!("skipped checking {} kernels: {variable} is not set", kernels.len());
    }
}

#[test]
fn every_kind_of_kernel_assembles_as_ptx() -> Result<()> {
    for (is_new, architecture, dtypes, layouts) in
        [(false, "sm_75", [Bool, U64, BF16, C128], [F16, C128]), (true, "sm_90", [U8, I32, F64, C64], [U8, F32])]
    {
        let features = Features { ampere: is_new, large_params: is_new, overlaps: is_new };
        let (kernels, arguments) =
            (kernels(features.limits(), dtypes, layouts)?, ["-O0", "-o", "/dev/null", "-arch", architecture]);
        check("PTXAS", &arguments, architecture, &kernels, |kernel| features.print(kernel).into());
    }
    Ok(())
}

#[test]
fn every_kind_of_kernel_is_valid_spirv() -> Result<()> {
    for (is_exact, folder, mut limits, dtypes, layouts) in [
        (false, "flushing", LEAST, [Bool, I64, F16, F32], [BF16, C64]),
        (true, "exact", MOST, [U8, I32, F64, C64], [U8, C128]),
    ] {
        let dialect = polyop_vulkan::__private::dialect(&mut limits, is_exact);
        let print = |kernel: &Kernel| dialect.print(kernel).into_iter().flat_map(u32::to_le_bytes).collect();
        check("SPIRV_VAL", &["--target-env", "vulkan1.2"], folder, &kernels(limits, dtypes, layouts)?, print);
    }
    Ok(())
}
