//! clang's offload bundles, which hold a code object for each of several chips (`ClangOffloadBundler.rst`).

use std::borrow::Cow;
use std::io::Read;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";

const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_ENTRIES: u64 = 256;

/// One code object of a bundle.
#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Such as `gfx906`.
    pub target: String,
    /// Such as `sramecc+:xnack-`, or empty.
    pub features: String,
    /// The code object.
    pub bytes: Vec<u8>,
}

/// Whether a file is a bundle, plain or compressed.
pub fn is_in(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN) || bytes.starts_with(COMPRESSED)
}

/// A bundle's entries for AMD GPUs, of which there is at least one.
pub fn entries(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    let whole = match bytes.strip_prefix(COMPRESSED) {
        Some(rest) => Cow::Owned(unpack(rest)?),
        None => Cow::Borrowed(bytes),
    };
    let mut rest = whole
        .strip_prefix(PLAIN)
        .ok_or_else(|| damaged("it unpacks to something else"))?;
    let count = number(&mut rest, 8)?;
    if count > MAX_ENTRIES {
        return Err(format!(
            "the offload bundle claims {count} entries, and the limit is {MAX_ENTRIES}"
        ));
    }
    let (mut entries, mut room) = (Vec::new(), whole.len());
    for _ in 0..count {
        let (offset, size) = (number(&mut rest, 8)?, number(&mut rest, 8)?);
        let length = number(&mut rest, 8)?;
        let id = String::from_utf8_lossy(take(&mut rest, length)?);
        let mut from = &whole[..];
        let bytes = take(&mut from, offset).and_then(|_| take(&mut from, size))?;
        room = (room.checked_sub(bytes.len())).ok_or_else(|| damaged("its entries overlap"))?;
        // Such as `hipv4-amdgcn-amd-amdhsa--gfx906:xnack-`. Older releases have one hyphen less.
        if let Some(at) = id.find("-gfx").filter(|_| id.contains("-amdgcn-")) {
            let (target, features) = id[at + 1..].split_once(':').unwrap_or((&id[at + 1..], ""));
            entries.push(Entry {
                target: target.replace(char::is_control, "?"),
                features: features.into(),
                bytes: bytes.into(),
            });
        }
    }
    match entries.is_empty() {
        true => {
            Err("the offload bundle has no code for an AMD GPU: compile with --offload-arch".into())
        }
        false => Ok(entries),
    }
}

fn damaged(why: impl std::fmt::Display) -> String {
    format!("damaged offload bundle: {why}")
}

fn take<'a>(rest: &mut &'a [u8], length: u64) -> Result<&'a [u8], String> {
    let taken = usize::try_from(length)
        .ok()
        .and_then(|it| rest.split_off(..it));
    taken.ok_or_else(|| damaged("it is cut short"))
}

fn number(rest: &mut &[u8], width: u64) -> Result<u64, String> {
    Ok((take(rest, width)?.iter()).rfold(0, |high, &byte| high << 8 | u64::from(byte)))
}

/// From the version on. The header is `RawCompressedBundleHeader` of LLVM's `OffloadBundle.cpp`.
fn unpack(mut rest: &[u8]) -> Result<Vec<u8>, String> {
    let (version, method) = (number(&mut rest, 2)?, number(&mut rest, 2)?);
    let (file_size_width, width) = match version {
        1 => (0, 4),
        2 => (4, 4),
        3 => (8, 8),
        _ => {
            return Err(format!(
                "it is a compressed offload bundle of version {version}, and 1 to 3 are known: \
             compile with --no-offload-compress"
            ));
        }
    };
    take(&mut rest, file_size_width)?;
    let size = number(&mut rest, width)?;
    // A hash, which LLVM's own reader does not enforce.
    take(&mut rest, 8)?;
    if size > MAX_UNPACKED_BYTES {
        return Err(format!(
            "the offload bundle unpacks to {size} bytes, and the limit is {} MiB: compile for fewer chips",
            MAX_UNPACKED_BYTES >> 20
        ));
    }
    let decoder: Box<dyn Read> = match method {
        0 => Box::new(flate2::read::ZlibDecoder::new(rest)),
        1 => Box::new(ruzstd::decoding::StreamingDecoder::new(rest).map_err(damaged)?),
        _ => {
            return Err(damaged(format!(
                "its method, {method}, is neither zlib nor zstd"
            )));
        }
    };
    let mut whole = Vec::new();
    decoder
        .take(size + 1)
        .read_to_end(&mut whole)
        .map_err(damaged)?;
    (whole.len() as u64 == size)
        .then_some(whole)
        .ok_or_else(|| {
            damaged(format!(
                "it does not unpack to the {size} bytes that it claims"
            ))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(parts: &[(&str, &[u8])]) -> Vec<u8> {
        let mut bytes = [PLAIN, &(parts.len() as u64).to_le_bytes()].concat();
        let mut offset = 512;
        for (id, part) in parts {
            bytes.extend(
                [offset, part.len(), id.len()]
                    .map(usize::to_le_bytes)
                    .concat(),
            );
            bytes.extend(id.bytes());
            offset += part.len();
        }
        bytes.resize(512, 0);
        bytes.extend(parts.iter().flat_map(|it| it.1));
        bytes
    }

    fn compressed(version: u8, method: u8, claimed: usize, bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        match method {
            0 => {
                _ = flate2::read::ZlibEncoder::new(bytes, Default::default())
                    .read_to_end(&mut packed)
            }
            _ => ruzstd::encoding::compress(
                bytes,
                &mut packed,
                ruzstd::encoding::CompressionLevel::Fastest,
            ),
        }
        let [file_size, size] = [[0, 4], [4, 4], [8, 8], [8, 8]][usize::from(version) - 1];
        let sizes = [
            &(16 + file_size + size + packed.len()).to_le_bytes()[..file_size],
            &claimed.to_le_bytes()[..size],
        ];
        [
            COMPRESSED,
            &[version, 0, method, 0],
            sizes[0],
            sizes[1],
            &[0; 8],
            &packed,
        ]
        .concat()
    }

    const PARTS: [(&str, &[u8]); 3] = [
        ("host-x86_64-unknown-linux-gnu-", b""),
        ("hipv4-amdgcn-amd-amdhsa--gfx906:xnack-", b"one"),
        ("hip-amdgcn-amd-amdhsa-gfx11-generic", b"two"),
    ];

    #[test]
    fn every_version_and_method_gives_the_same_entries_and_none_may_be_cut() {
        let bundle = plain(&PARTS);
        let found = entries(&bundle).unwrap();
        let parts = found
            .iter()
            .map(|it| (&*it.target, &*it.features, &*it.bytes));
        assert!(parts.eq([
            ("gfx906", "xnack-", &b"one"[..]),
            ("gfx11-generic", "", b"two")
        ]));
        assert!((0..bundle.len()).all(|length| entries(&bundle[..length]).is_err()));
        for (version, method) in [(1, 0), (1, 1), (2, 0), (2, 1), (3, 0), (3, 1)] {
            let packed = compressed(version, method, bundle.len(), &bundle);
            assert_eq!(entries(&packed).unwrap(), found);
            // The stream's checksum comes last.
            assert!((0..packed.len() - 4).all(|length| entries(&packed[..length]).is_err()));
        }
    }

    #[test]
    fn what_claims_or_holds_too_much_is_refused() {
        let patched = |at: usize, value: u64| {
            let mut bytes = plain(&PARTS);
            bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
            bytes
        };
        let mut overlapping = patched(32, 0);
        overlapping[40..42].copy_from_slice(&515u16.to_le_bytes());
        for (bytes, cause) in [
            (compressed(3, 1, 1 << 40, b"x"), "the limit is 64 MiB"),
            (
                compressed(3, 0, 100, &[0; 100_000]),
                "the 100 bytes that it claims",
            ),
            (
                compressed(2, 1, 100, &[0; 100_000]),
                "the 100 bytes that it claims",
            ),
            (compressed(4, 1, 1, b"x"), "version 4"),
            (patched(24, u64::MAX), "the limit is 256"),
            (patched(32, u64::MAX), "cut short"),
            (overlapping, "overlap"),
            (plain(&PARTS[..1]), "no code for an AMD GPU"),
        ] {
            let message = entries(&bytes).unwrap_err();
            assert!(message.contains(cause), "{cause} in {message}");
        }
    }
}
