//! The floor of reading a table's manifests: inflating their blocks with libdeflate on all cores.
//!
//! `inflate_floor METADATA_FOLDER` prints the best seconds of four rounds, and the bytes inflated.
//! The files are read into memory before the clock starts.

use std::time::Instant;

use libdeflater::Decompressor;
use rayon::prelude::*;

const SYNC_BYTES: usize = 16;

fn size(bytes: &mut &[u8]) -> usize {
    let length = 1 + bytes.iter().take_while(|byte| **byte > 0x7f).count();
    let varint = bytes.split_off(..length).expect("a whole number");
    varint.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)) >> 1
}

fn blob<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = size(bytes);
    bytes.split_off(..length).expect("a whole value")
}

/// The compressed blocks of a file that `make_manifests.py` wrote.
fn blocks(file: &[u8]) -> Vec<&[u8]> {
    let mut rest = &file[4..];
    for _ in 0..2 * size(&mut rest) {
        blob(&mut rest);
    }
    rest = &rest[1 + SYNC_BYTES..];
    let mut blocks = Vec::new();
    while !rest.is_empty() {
        size(&mut rest);
        blocks.push(blob(&mut rest));
        rest = &rest[SYNC_BYTES..];
    }
    blocks
}

fn main() -> std::io::Result<()> {
    let folder = std::env::args().nth(1).expect("usage: inflate_floor METADATA_FOLDER");
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with("-m0.avro") {
            files.push(std::fs::read(path)?);
        }
    }
    let blocks: Vec<&[u8]> = files.iter().flat_map(|file| blocks(file)).collect();
    let (mut best, mut inflated) = (f64::MAX, 0_usize);
    for _ in 0..4 {
        let began = Instant::now();
        let sizes = blocks.par_iter().map_init(
            || (Decompressor::new(), vec![0; 1 << 17]),
            |(inflater, buffer), block| {
                inflater.deflate_decompress(block, buffer).expect("deflate")
            },
        );
        inflated = sizes.sum();
        best = best.min(began.elapsed().as_secs_f64());
    }
    println!("{best:.3} {inflated}");
    Ok(())
}
