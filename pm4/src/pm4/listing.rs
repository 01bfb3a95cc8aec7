//! PM4 as text, which people can read and [`decode`] can read back.

use super::describe::describe;
use super::packets::header;
use super::{Ring, Stream};
use crate::chip::{Chip, Generation};
use crate::error::{Error, Result};

/// Explains PM4 packets, with the names of their registers and fields.
///
/// `input` is either raw little-endian dwords or a listing: dwords in hexadecimal, where `;` starts a
/// remark and a line that starts with `#` ends a command buffer. The result is such a listing too, as
/// is what [`DeviceOptions::dump`](crate::DeviceOptions::dump) writes.
///
/// Registers differ between chips. Without `chip`, a `#` line must name one, as in `(gfx1100)`.
///
/// ```
/// let text = gpuderby_pm4::decode(b"# (gfx1100)\nc0004600 00000407", None)?;
/// assert!(text.contains("CS_PARTIAL_FLUSH"));
/// # Ok::<(), gpuderby_pm4::Error>(())
/// ```
pub fn decode(input: &[u8], chip: Option<Chip>) -> Result<String> {
    let mut reader = Reader {
        forced: chip,
        chip,
        ..Reader::default()
    };
    match str::from_utf8(input) {
        Ok(text) if !text.contains('\0') => reader.read_text(text),
        _ => reader.read_binary(input),
    }
    .map_err(Error::InvalidPackets)?;
    if reader.dwords_read == 0 {
        return Err(Error::InvalidPackets("there are no packets".into()));
    }
    Ok(reader.output)
}

/// The listing of one submission whose stream lies at `address`.
pub(crate) fn list_submission(stream: &Stream, address: u64, chip: Chip, ring: Ring) -> String {
    let mut text = format!("# CS ({chip})\n");
    for segment in stream.segments() {
        let start = address + 4 * segment.start as u64;
        text += &format!(
            "# IB chunk ip={} va={start:#x} dwords={}\n",
            ring.ip_type(),
            segment.len()
        );
        if let Err((_, reason)) =
            list_packets(&mut text, &stream.words()[segment], chip.generation())
        {
            text += &format!("; the rest cannot be read: {reason}\n");
        }
    }
    text
}

/// Fails with the index of the first packet that makes no sense.
fn list_packets(
    text: &mut String,
    words: &[u32],
    generation: Generation,
) -> Result<(), (usize, String)> {
    let mut at = 0;
    while let Some(&first) = words.get(at) {
        if header::TYPE.decode(first) != 3 {
            return Err((
                at,
                format!("{first:08x} is not the header of a type 3 packet"),
            ));
        }
        let length = 1 + ((header::COUNT.decode(first) + 1) & header::COUNT.max()) as usize;
        let packet = words[at..].get(..length);
        let packet = packet.ok_or_else(|| {
            (
                at,
                format!(
                    "a packet of {length} dwords is cut off after {}",
                    words.len() - at
                ),
            )
        })?;
        let description = describe(header::OPCODE.decode(first), &packet[1..], generation)
            .map_err(|reason| (at, reason))?;
        text.extend(packet.iter().map(|word| format!("{word:08x} ")));
        *text += &format!(" ; {}\n", description.name);
        text.extend(
            description
                .details
                .iter()
                .map(|detail| format!("    ; {detail}\n")),
        );
        at += length;
    }
    Ok(())
}

#[derive(Default)]
struct Reader {
    forced: Option<Chip>,
    chip: Option<Chip>,
    /// The command buffer being read, the line of each of its dwords, and the length that it claims.
    words: Vec<u32>,
    lines: Vec<usize>,
    promised: Option<(usize, usize)>,
    dwords_read: usize,
    output: String,
}

impl Reader {
    fn read_binary(&mut self, input: &[u8]) -> Result<(), String> {
        let (words, []) = input.as_chunks() else {
            return Err(format!(
                "it is not text, and its {} bytes are not whole dwords",
                input.len()
            ));
        };
        self.words = words.iter().copied().map(u32::from_le_bytes).collect();
        self.output
            .extend(self.chip.map(|chip| format!("# ({chip})\n")));
        self.finish_buffer()
    }

    fn read_text(&mut self, text: &str) -> Result<(), String> {
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if line.starts_with('#') {
                self.finish_buffer()?;
                self.read_comment(line, number);
                continue;
            }
            for token in line
                .split(';')
                .next()
                .unwrap_or_default()
                .split_whitespace()
            {
                let digits = token.strip_prefix("0x").unwrap_or(token);
                let word = u32::from_str_radix(digits, 16)
                    .ok()
                    .filter(|_| digits.len() == 8);
                self.words.push(word.ok_or_else(|| {
                    let start: String = token.chars().take(20).collect();
                    format!("line {number}: {start:?} is not eight hexadecimal digits")
                })?);
                self.lines.push(number);
            }
        }
        self.finish_buffer()
    }

    fn read_comment(&mut self, line: &str, number: usize) {
        self.chip = self
            .forced
            .or_else(|| line.split(['(', ')']).find_map(Chip::named))
            .or(self.chip);
        let length = line
            .split_whitespace()
            .find_map(|word| word.strip_prefix("dwords=")?.parse().ok());
        self.promised = length.map(|length| (number, length));
        // Control characters in a stranger's file must not reach the terminal.
        self.output.extend(
            line.chars()
                .filter(|letter| !letter.is_control())
                .chain(['\n']),
        );
    }

    fn finish_buffer(&mut self) -> Result<(), String> {
        if !self.words.is_empty() {
            let chip = self
                .chip
                .ok_or("it does not name a known chip, and none was given")?;
            list_packets(&mut self.output, &self.words, chip.generation()).map_err(
                |(at, reason)| match self.lines.get(at) {
                    Some(line) => format!("line {line}: {reason}"),
                    None => format!("dword {at}: {reason}"),
                },
            )?;
        }
        if let Some((line, length)) = self
            .promised
            .take()
            .filter(|&(_, length)| length != self.words.len())
        {
            return Err(format!(
                "line {line}: {length} dwords are announced, but {} follow",
                self.words.len()
            ));
        }
        self.dwords_read += self.words.len();
        self.words.clear();
        self.lines.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
# CS (gfx1100)
# IB chunk ip=1 va=0x1000 dwords=9
c0017600 00000213 0001008a  ; SET_SH_REG
    ; COMPUTE_PGM_RSRC2 = 0x1008a USER_SGPR=5 TGID_X_EN LDS_SIZE=2
c0031502 00000004 00000001 00000001 00108001  ; DISPATCH_DIRECT
    ; groups 4 x 1 x 1
    ; COMPUTE_DISPATCH_INITIATOR = 0x108001 COMPUTE_SHADER_EN CS_W32_EN other=0x100000
ffff1000  ; NOP
";

    #[test]
    fn a_listing_decodes_to_itself() {
        assert_eq!(decode(LISTING.as_bytes(), None).unwrap(), LISTING);
    }

    #[test]
    fn raw_dwords_are_named_for_the_chip_given() {
        let bytes: Vec<u8> = [0xC001_7600_u32, 0x22B, 1]
            .into_iter()
            .flat_map(u32::to_le_bytes)
            .collect();
        assert!(
            decode(&bytes, Chip::named("gfx1100"))
                .unwrap()
                .contains("COMPUTE_STATIC_THREAD_MGMT_SE4 = 0x1")
        );
        assert!(
            decode(&bytes, Chip::named("gfx1030"))
                .unwrap()
                .contains("register 0xb8ac = 0x1")
        );
    }

    #[test]
    fn damage_is_refused_with_its_place() {
        for (input, reason) in [
            (&b""[..], "no packets"),
            (b"c0004600 00000407", "does not name a known chip"),
            (b"# (gfx900)\nhello", "line 2: \"hello\" is not eight"),
            (
                b"# (gfx900)\nc0004600 000004",
                "line 2: \"000004\" is not eight",
            ),
            (
                b"# (gfx900)\nffff1000\n00000407",
                "line 3: 00000407 is not the header",
            ),
            (
                b"# (gfx900)\nc0031502 00000001",
                "line 2: a packet of 5 dwords is cut off after 2",
            ),
            (
                b"# (gfx900)\nc0001500 00000001",
                "DISPATCH_DIRECT cannot have a body of 1",
            ),
            (
                b"# (gfx900) dwords=8\nffff1000",
                "line 1: 8 dwords are announced, but 1 follow",
            ),
            (b"\0\x10\xff", "not whole dwords"),
        ] {
            let message = decode(input, None).unwrap_err().to_string();
            assert!(message.contains(reason), "{message}");
        }
    }

    #[test]
    fn any_packet_is_either_described_or_refused() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut described = 0;
        for (opcode, length) in
            (0..256).flat_map(|opcode| (0..9).map(move |length| (opcode, length)))
        {
            let mut words = vec![crate::pm4::stream::header_of(opcode, length)];
            words.resize_with(1 + length, || random.u32(..));
            described +=
                usize::from(list_packets(&mut String::new(), &words, Generation::Gfx11).is_ok());
        }
        assert!((1..256 * 9).contains(&described));
    }
}
