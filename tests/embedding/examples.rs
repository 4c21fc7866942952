//! The examples, against plain loops.

#![allow(dead_code, reason = "the examples' `main` functions")]

#[path = "../../examples/image.rs"]
mod image;
#[path = "../../examples/normals.rs"]
mod normals;
#[path = "../../examples/particles.rs"]
mod particles;
#[path = "../../examples/sample.rs"]
mod sample;

use ::image::{Rgb, RgbImage};
use polyop::prelude::*;
use polyop::{ErrorKind, f16};
use sample::Request;

use crate::turns::on_each_device;

#[test]
fn image_normalises_a_png_and_restores_every_byte() {
    on_each_device(|device| {
        let folder = std::env::temp_dir().join(format!("polyop-image-{}", std::process::id()));
        std::fs::create_dir_all(&folder)?;
        let (input, output) = (folder.join("in.png"), folder.join("out.png"));
        // Every byte occurs in every channel.
        let picture = RgbImage::from_fn(301, 67, |x, y| Rgb([x as u8, (x + 3 * y) as u8, (x * y) as u8]));
        picture.save(&input)?;
        let planes = image::run(&input, &output, device)?;
        let restored = ::image::open(&output)?.into_rgb8();
        std::fs::remove_dir_all(&folder)?;

        let mut expected = Vec::new();
        for (channel, (mean, deviation)) in [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)].into_iter().enumerate() {
            for pixel in picture.pixels() {
                expected.push(f16::from_f32((f32::from(pixel[channel]) / 255.0 - mean) / deviation));
            }
        }
        assert_eq!((planes.shape(), planes.is_contiguous()), (&[3, 67, 301][..], true));
        assert!(planes.to_vec::<f16>()? == expected, "the planes differ");
        assert!(restored == picture, "the restored picture differs");
        Ok(())
    });
}

#[test]
fn normals_are_those_of_a_loop_in_double_precision() {
    on_each_device(|device| {
        let (vertices, mut faces) = normals::torus(37);
        faces.push([5, 5, 9]);
        let mut found = vec![[f32::NAN; 3]; faces.len()];
        normals::face_normals(&vertices, &faces, &mut found, device)?;

        assert_eq!(found.pop(), Some([0.0; 3]), "a face without area");
        assert!(found[0][0] > 0.9, "the outermost face looks outward");
        for (face, normal) in faces.iter().zip(found) {
            let [a, b, c] = face.map(|index| vertices[index as usize].map(f64::from));
            let cross =
                [(1, 2), (2, 0), (0, 1)].map(|(i, j)| (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i]));
            let length = cross.iter().map(|x| x * x).sum::<f64>().sqrt();
            assert!((0..3).all(|i| (f64::from(normal[i]) - cross[i] / length).abs() < 1e-6), "{face:?}: {normal:?}");
        }
        Ok(())
    });
}

#[test]
fn normals_refuse_an_index_beyond_the_vertices() {
    on_each_device(|device| {
        let error = normals::face_normals(&[[0.0; 5]; 3], &[[0, 1, 3]], &mut [[0.0; 3]], device).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Fault(_)), "{error}");
        Ok(device.synchronize()?)
    });
}

#[test]
fn sample_picks_the_tokens_of_a_loop_over_the_same_noise() {
    const SHAPE: [usize; 2] = [16, 3001];
    on_each_device(|device| {
        let values: Vec<_> = (0..SHAPE[0] * SHAPE[1]).map(|index| (index * 7919 % 10_007) as f32 / 1000.0).collect();
        let logits = TensorView::from_slice(&values, SHAPE)?.to(device)?;
        let requests: Vec<_> = (0..8).map(|seed| Request { seed, temperature: seed as f32 / 4.0 }).collect();

        for (request, tokens) in requests.iter().zip(sample::serve(&logits, &requests)?) {
            let noise = ops::rand(SHAPE, DType::F32, &Device::cpu(), &mut Generator::new(request.seed))?;
            let temperature = f64::from(request.temperature);
            let score = |(&logit, &uniform): (&f32, &f32)| {
                f64::from(logit) - temperature * (-f64::from(uniform).max(1e-30).ln()).ln()
            };
            let scores: Vec<_> = values.iter().zip(noise.as_slice::<f32>()?).map(score).collect();
            let best = |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as i64;
            assert_eq!(tokens, scores.chunks(SHAPE[1]).map(best).collect::<Vec<_>>(), "{request:?}");
        }
        Ok(())
    });
}

#[test]
fn sample_draws_from_the_softmax() {
    const DRAWS: usize = 40_000;
    on_each_device(|device| {
        let row = [0.0_f32, 1.0, f32::NEG_INFINITY, 2.0];
        let logits = crate::common::tensor(&row, device).expand([DRAWS, 4])?.to_tensor()?;
        let tokens = sample::sample(&logits, Request { seed: 1, temperature: 2.0 })?;
        let weights = row.map(|logit| (f64::from(logit) / 2.0).exp());
        for (token, weight) in (0..).zip(weights) {
            let chance = weight / weights.iter().sum::<f64>();
            let share = tokens.iter().filter(|&&drawn| drawn == token).count() as f64 / DRAWS as f64;
            let deviation = (chance * (1.0 - chance) / DRAWS as f64).sqrt();
            assert!((share - chance).abs() <= 4.0 * deviation, "token {token}: {share} against {chance}");
        }
        Ok(())
    });
}

#[test]
fn particles_die_off_alike_on_every_device() {
    on_each_device(|device| {
        let (left, grid) = particles::simulate(20_000, 10, &Device::cpu())?;
        let mass = f64::from(grid.sum(..)?.item::<f32>()?);
        // Each has a mass of about 1, and the grid is from before the last step.
        assert!((5000..19_000).contains(&left) && (1.0..1.1).contains(&(mass / left as f64)), "{left} have {mass}");
        let (own_left, own_grid) = particles::simulate(20_000, 10, device)?;
        assert_eq!((own_left, particles::digest(&own_grid)?), (left, particles::digest(&grid)?));
        Ok(())
    });
}
