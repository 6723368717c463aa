//! CSV and TSV. The delimiter is the one that makes the best header.

use regex::Regex;

use super::{HEADER_ROWS, Row, Table, Wanted, header_of, tidy};
use crate::text::{count, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";

pub fn read_delimited(text: &str, wanted: &Wanted) -> Result<Table, String> {
    if text.starts_with("```") {
        return Err("this starts with a Markdown code fence; remove the first and last lines".into());
    }
    // Old Macs end lines with a carriage return alone.
    let text = &if text.contains('\n') { text.into() } else { text.replace('\r', "\n") };
    let fit = |delimiter: &u8| {
        let start: Vec<Row> = rows(text, *delimiter).map(|(row, _)| row).take(HEADER_ROWS).collect();
        let (at, fit) = header_of(&start, wanted)?;
        // With one column no delimiter shows in the header, and a comma below it may be part of a sentence.
        let is_whole =
            fit.1 > 1 || rows(text, *delimiter).all(|(row, _)| row.cells.iter().skip(1).all(String::is_empty));
        Some((fit, is_whole, at))
    };
    let best = DELIMITERS.iter().rev().filter_map(|it| Some((*it, fit(it)?))).max_by_key(|(_, it)| (it.0, it.1));
    let Some((delimiter, (.., header))) = best else { return Ok(Table::default()) };

    // The parser makes the best of any quote, and one that is not closed would swallow the rows after it.
    let mark = regex::escape(&char::from(delimiter).to_string());
    let cell = format!(r#"(?:"(?:[^"]|"")*" *| *[^" {mark}][^{mark}]*| *)"#);
    let sound = Regex::new(&format!("^{cell}(?:{mark}{cell})*$")).expect("a delimiter is one sign");
    let mut all: Vec<Row> = Vec::new();
    for (row, written) in rows(text, delimiter) {
        if all.len() >= header && written.contains('"') && !sound.is_match(written) {
            return Err(format!(
                "row {} has a stray quote; a quoted cell starts and ends right at its delimiters, and doubles each \
                 quote inside it",
                row.number
            ));
        }
        let width = all.get(header).map_or(usize::MAX, |header| header.cells.len());
        if let Some(extra) = row.cells.iter().skip(width).find(|cell| !cell.is_empty()) {
            return Err(format!(
                "row {} has `{}` beyond the header's {}; put a cell that holds `{}` in quotes",
                row.number,
                excerpt(extra, 40),
                count(width, "column"),
                char::from(delimiter).escape_default(),
            ));
        }
        all.push(row);
    }
    Table::under(header, all)
}

/// Those that are not empty, each with its text as it is written.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (Row, &str)> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let (mut record, mut start, mut line) = (csv::StringRecord::new(), 0, 1);
    std::iter::from_fn(move || {
        reader.read_record(&mut record).ok().filter(|has_one| *has_one)?;
        let end = reader.position().byte() as usize;
        let whole = &text[std::mem::replace(&mut start, end)..end];
        let written = whole.trim_start_matches(['\r', '\n']);
        let number = line + whole[..whole.len() - written.len()].matches('\n').count();
        line += whole.matches('\n').count();
        let row = Row::new(number, record.iter().map(tidy).collect());
        Some(row.map(|row| (row, written.trim_end_matches(['\r', '\n']))))
    })
    .flatten()
}
