//! The unit normal of each face of a mesh, from and into the application's own buffers.
//!
//! ```text
//! cargo run --release --example normals -- --device cuda
//! ```

use std::f32::consts::TAU;

use clap::Parser;
use polyop::prelude::*;

/// Position and texture coordinates, interleaved as a renderer keeps them: `x, y, z, u, v`.
pub type Vertex = [f32; 5];
/// Three indices of vertices, anticlockwise as seen from outside.
pub type Face = [u32; 3];

/// `x / length`, or 0 for a face without area.
#[pointwise]
fn unit<T: Float>(x: T, length: T) -> T {
    length.eq(0.0).select(0.0, x / length)
}

/// Writes a normal for each face. An index beyond the vertices is an error.
pub fn face_normals(
    vertices: &[Vertex],
    faces: &[Face],
    normals: &mut [[f32; 3]],
    device: &Device,
) -> polyop::Result<()> {
    let vertices = TensorView::from_slice(vertices.as_flattened(), [vertices.len(), 5])?;
    let positions = vertices.narrow(1, 0, 3)?.to(device)?;
    let indices = TensorView::from_slice(faces.as_flattened(), [faces.len(), 3])?.to(device)?;

    let corner = |corner| positions.index_select(0, &indices.select(1, corner)?);
    let (a, b, c) = (corner(0)?, corner(1)?, corner(2)?);
    let mut crosses = b.sub(&a)?.cross(&c.sub(&a)?, 1)?;
    let lengths = crosses.norm(2, keepdim(1))?;
    unit_(&mut crosses, lengths)?;

    TensorViewMut::from_slice(normals.as_flattened_mut(), [faces.len(), 3])?.copy_(&crosses)
}

/// A torus around the z axis, of `sides` by `sides` squares, each cut in two.
pub fn torus(sides: u32) -> (Vec<Vertex>, Vec<Face>) {
    let grid = || (0..sides).flat_map(|i| (0..sides).map(move |j| (i, j)));
    let vertex = |(i, j)| {
        let (u, v) = (i as f32 / sides as f32, j as f32 / sides as f32);
        let radius = 2.0 + (TAU * v).cos();
        [radius * (TAU * u).cos(), radius * (TAU * u).sin(), (TAU * v).sin(), u, v]
    };
    let at = |i, j| i % sides * sides + j % sides;
    let square = |(i, j)| [[at(i, j), at(i + 1, j), at(i + 1, j + 1)], [at(i, j), at(i + 1, j + 1), at(i, j + 1)]];
    (grid().map(vertex).collect(), grid().flat_map(square).collect())
}

/// Computes the face normals of a torus.
#[derive(Parser)]
struct Arguments {
    /// Squares around each of its circles
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(3..=8192))]
    sides: u32,
    /// cpu, cuda or cuda:1 [default: the best one]
    #[arg(long)]
    device: Option<Device>,
}

fn main() -> polyop::Result<()> {
    let Arguments { sides, device } = Arguments::parse();
    let device = device.unwrap_or_else(Device::best);
    let (vertices, faces) = torus(sides);
    let mut normals = vec![[0.0; 3]; faces.len()];
    face_normals(&vertices, &faces, &mut normals, &device)?;

    println!("{} faces on {device}; once around the tube:", faces.len());
    for face in (0..4).map(|quarter| quarter * sides as usize / 2) {
        println!("face {face:>5}: {:>6.3?}", normals[face]);
    }
    Ok(())
}
