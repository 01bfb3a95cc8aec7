//! Recorded timings in CSV, as programs and spreadsheets save it.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::numbers::DecimalMark;
use super::playback::{Recording, Workload};

const COLUMNS: [&str; 3] = ["workload", "candidate", "microseconds"];
const DELIMITERS: [u8; 4] = *b",;\t|";

/// Workloads and their candidates keep the order in which they first appear. Lines end in `\n`.
pub fn parse(text: &str) -> Result<Vec<Workload>, String> {
    // Web pages and word processors leave spaces of other kinds in names, and marks of no width.
    let plain = |letter: char| match letter {
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
        _ if letter.is_whitespace() && !letter.is_ascii() => Some(' '),
        _ => Some(letter),
    };
    let text = String::from_iter(text.chars().filter_map(plain));
    let table = (DELIMITERS.into_iter())
        .find_map(|delimiter| Table::find(&text, delimiter))
        .ok_or("it is neither a Kernel Tuner cache nor a CSV with the columns workload, candidate and microseconds")?;
    if table.rows.is_empty() {
        return Err("it has a header but no samples".into());
    }
    let mark = table.decimal_mark()?;

    let mut workloads: Vec<Workload> = Vec::new();
    let mut places = HashMap::new();
    for row in &table.rows {
        let (workload, candidate, sample) = table
            .read(row, mark)
            .map_err(|cause| format!("line {}: {cause}", table.line(row)))?;
        let place = *places.entry(workload).or_insert(workloads.len());
        if place == workloads.len() {
            workloads.push(Workload {
                name: workload.to_owned(),
                candidates: Vec::new(),
            });
        }
        let candidates = &mut workloads[place].candidates;
        match candidates.iter_mut().find(|it| it.name == candidate) {
            Some(recording) => recording.samples.push(sample),
            None => candidates.push(Recording {
                name: candidate.to_owned(),
                samples: vec![sample],
            }),
        }
    }
    Ok(workloads)
}

struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    width: usize,
    /// Where each of [`COLUMNS`] is.
    places: [usize; 3],
    rows: Vec<StringRecord>,
}

impl<'a> Table<'a> {
    /// The rows below the header, if this delimiter gives one. Whatever is above it is a title.
    fn find(text: &'a str, delimiter: u8) -> Option<Self> {
        let mut records = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(text.as_bytes())
            .into_records()
            .map(|record| record.expect("text in memory, with rows of any length, always reads"));
        let (header, places) = records.find_map(|row| header_places(&row).map(|it| (row, it)))?;
        // Files joined end to end repeat their header.
        let is_data = |row: &StringRecord| !row.iter().all(str::is_empty) && *row != header;
        Some(Self {
            text,
            delimiter,
            width: header.len(),
            places,
            rows: records.filter(is_data).collect(),
        })
    }

    fn decimal_mark(&self) -> Result<DecimalMark, String> {
        let mut cells = (self.rows.iter()).filter_map(|row| Some((row, row.get(self.places[2])?)));
        if let Some(mark) = cells.clone().find_map(|it| DecimalMark::shown_by(it.1)) {
            return Ok(mark);
        }
        let is_doubtful =
            |cell: &str| cell.contains(',') && DecimalMark::Comma.read(cell).is_some();
        match cells.find(|&(_, cell)| is_doubtful(cell)) {
            None => Ok(DecimalMark::Point),
            // Spreadsheets turn to semicolons because the comma is their decimal mark.
            Some(_) if self.delimiter == b';' => Ok(DecimalMark::Comma),
            Some((row, cell)) => Err(format!(
                "line {}: the comma in {cell:?} could mark decimals or thousands; write times with a decimal point only",
                self.line(row)
            )),
        }
    }

    fn read<'r>(
        &self,
        row: &'r StringRecord,
        mark: DecimalMark,
    ) -> Result<(&'r str, &'r str, Option<f64>), String> {
        let has_extra = row.iter().skip(self.width).any(|cell| !cell.is_empty());
        let cells = self.places.map(|place| row.get(place));
        let ([Some(workload), Some(candidate), Some(time)], false) = (cells, has_extra) else {
            let (count, width) = (row.len(), self.width);
            return Err(format!("{count} fields, where the header has {width}"));
        };
        if workload.is_empty() || candidate.is_empty() {
            return Err("the workload or the candidate has no name".into());
        }
        let sample = mark.read(time);
        match (sample, DecimalMark::shown_by(time)) {
            (None, Some(_)) => Err(format!(
                "{time:?} has another decimal mark than the times above it"
            )),
            (None, None) if !time.is_empty() => Err(format!(
                "{time:?} is not a time in microseconds; for a failure, leave the field empty"
            )),
            _ => Ok((workload, candidate, sample)),
        }
    }

    fn line(&self, row: &StringRecord) -> usize {
        let position = row.position().expect("a record that was read has one");
        // A record's position is that of any blank lines before it.
        let rest = self.text.bytes().skip(position.byte() as usize);
        position.line() as usize + rest.take_while(|&byte| byte == b'\n').count()
    }
}

fn header_places(row: &StringRecord) -> Option<[usize; 3]> {
    let [workload, candidate, time] =
        COLUMNS.map(|name| row.iter().position(|cell| cell.eq_ignore_ascii_case(name)));
    Some([workload?, candidate?, time?])
}
