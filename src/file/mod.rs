//! Users' files as bytes or text, under a limit of size.

#[allow(unsafe_code)]
mod interrupt;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

pub use interrupt::{REQUESTS_TO_END, RemoveOnExit, explain_bus_errors};

/// The most bytes of a shader's source or of a job file.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;
/// The most bytes of a SPIR-V module or of a code object.
pub const MAX_KERNEL_BYTES: u64 = 16 << 20;

/// Reads a whole file of at most `limit` bytes, which is whole MiB. Errors do not name the file.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    if file.metadata()?.len() > limit {
        return Err(too_large(limit));
    }
    read_from(file, limit)
}

/// Opens a file or a pipe. A device such as `/dev/zero` has no end, and is refused unread.
pub fn open(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::FileTypeExt;
    let kind = path.metadata()?.file_type();
    if kind.is_char_device() || kind.is_block_device() {
        return Err(io::Error::other("it is a device, not a file"));
    }
    File::open(path)
}

/// Whether this is a plain file that begins so.
pub fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    let mut read = |mut file: File| file.read_exact(&mut start);
    // Opening a pipe would never return.
    path.is_file() && File::open(path).and_then(&mut read).is_ok() && start == magic
}

/// As [`read`], from a stream.
pub fn read_from(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

fn too_large(limit: u64) -> io::Error {
    let message = format!("it is larger than {} MiB", limit >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// [`read`], then [`text`].
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    Ok(text(&read(path, limit)?))
}

/// Decodes as a browser would, and ends lines with `\n`.
pub fn text(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // Without a Western domain as its hint, it takes a lone `µs` for Chinese.
    let encoding = detector.guess(Some(b"uk"), Utf8Detection::Allow);
    let text = encoding.decode(bytes).0;
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_however_it_was_saved() {
        let utf16 = "\u{feff}größe\r\nb\r\n".encode_utf16();
        let saved: [Vec<u8>; 4] = [
            "\u{feff}größe\r\nb\r\n".into(),
            b"gr\xf6\xdfe\rb\r".into(),
            utf16.clone().flat_map(u16::to_le_bytes).collect(),
            utf16.flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in saved {
            assert_eq!(text(&bytes), "größe\nb\n");
        }
        assert_eq!(text(b"5 \xb5s, 6 \xb5s, \x80"), "5 µs, 6 µs, €");
    }

    #[test]
    fn what_has_no_end_is_refused() {
        let refusal = read(Path::new("/dev/zero"), 1 << 20).unwrap_err();
        assert_eq!(refusal.to_string(), "it is a device, not a file");
        let refusal = read_from(io::repeat(0), 1 << 20).unwrap_err();
        assert_eq!(refusal.to_string(), "it is larger than 1 MiB");
        assert!(read_from(io::repeat(0).take(1 << 20), 1 << 20).is_ok());
    }
}
