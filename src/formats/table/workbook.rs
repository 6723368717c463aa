//! Excel's .xlsx. A number is shown by its cell's format, so that `00123` and `12.50` stay what they look like.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use calamine::{DataRef, DataType, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::{Row, Table, Wanted, column_key, header_of, tidy};
use crate::text::{excerpt, some_of};

/// A small file may unpack to any size.
const MAX_BYTES: usize = 256 << 20;

type Workbook<'b> = Xlsx<Cursor<&'b [u8]>>;

/// A row and a column, from 0.
type Place = (usize, usize);

#[derive(Default)]
struct Sheet {
    rows: Vec<Row>,
    /// The cells that show no value, and why.
    faults: BTreeMap<Place, String>,
}

/// Reads the sheet called `name`, or else the one visible sheet that has the most of the wanted columns.
pub fn read_workbook(bytes: &[u8], name: Option<&str>, wanted: &Wanted) -> Result<Table, String> {
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let all = book.sheets_metadata().to_vec();
    let is_meant = |sheet: &&calamine::Sheet| match name {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
    };
    if let Some(name) = name.filter(|_| !all.iter().any(|sheet| is_meant(&sheet))) {
        return Err(format!("there is no sheet `{}`; it has {}", excerpt(name, 60), some_of(&book.sheet_names())));
    }
    let (mut sheets, is_unworked) = (Vec::new(), awaits_calculation(bytes).unwrap_or(false));
    for calamine::Sheet { name, .. } in all.iter().filter(is_meant) {
        let sheet = read_sheet(&mut book, name, is_unworked)?;
        sheets.extend(header_of(&sheet.rows, wanted).map(|(header, (named, _))| (named, name, header, sheet)));
    }
    let most = sheets.iter().map(|(named, ..)| *named).max();
    sheets.retain(|(named, ..)| Some(*named) == most);
    if sheets.len() > 1 && most > Some(0) {
        let names: Vec<&String> = sheets.iter().map(|(_, name, ..)| *name).collect();
        return Err(format!(
            "the sheets {} all have these columns; choose one by adding `#{}` to the file's name",
            some_of(&names),
            excerpt(names[0], 60)
        ));
    }
    let Some((_, _, header, Sheet { rows, faults })) = sheets.into_iter().next() else { return Ok(Table::default()) };
    let Row { number: first, cells: columns } = &rows[header];
    for (&(row, column), fault) in faults.range((*first, 0)..) {
        if let Some(name) = columns.get(column).filter(|name| wanted.contains(&column_key(name))) {
            return Err(format!("in row {}, `{}` {fault}", row + 1, excerpt(name, 60)));
        }
    }
    Table::under(header, rows)
}

fn unreadable(error: XlsxError) -> String {
    format!("this workbook cannot be read ({error}); save it as .xlsx without a password, or as CSV")
}

/// A script that writes a workbook asks for its formulas to be worked out on opening, and may store 0 for each.
fn awaits_calculation(bytes: &[u8]) -> Option<bool> {
    let (mut files, mut settings) = (zip::ZipArchive::new(Cursor::new(bytes)).ok()?, String::new());
    files.by_name("xl/workbook.xml").ok()?.take(MAX_BYTES as u64).read_to_string(&mut settings).ok()?;
    Some(settings.contains(r#"fullCalcOnLoad="1""#))
}

fn read_sheet(book: &mut Workbook, name: &str, is_unworked: bool) -> Result<Sheet, String> {
    let date_system = if book.has_1904_epoch() { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let options = FormatOptions { date_system, ..FormatOptions::default() };
    let (mut cells, mut faults) = (BTreeMap::<usize, Vec<String>>::new(), BTreeMap::new());
    let mut size = 0;
    let mut put = |cells: &mut BTreeMap<usize, Vec<String>>, (row, column): Place, text: String| {
        let row = cells.entry(row).or_default();
        size += text.len() + size_of::<String>() * (column + 1).saturating_sub(row.len());
        if size > MAX_BYTES {
            return Err(format!("the sheet `{}` holds over {} MiB; split it up", excerpt(name, 60), MAX_BYTES >> 20));
        }
        row.resize(row.len().max(column + 1), String::new());
        row[column] = text;
        Ok(())
    };
    let place = |(row, column): (u32, u32)| (row as usize, column as usize);

    let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
    let formats: Vec<_> = reader.styles().iter().map(|style| format_of(style.number_format.as_ref()?)).collect();
    let mut blanks = Vec::new();
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(unreadable)? {
        let shown = |number: f64| match formats.get(style).and_then(Option::as_ref) {
            Some(format) => format.format(number, &options),
            // Excel keeps 15 digits, which hides the rounding of sums. A long id gets no exponent here.
            None => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
        };
        let is_empty = *cell.get_value() == DataRef::Empty;
        if (is_empty || (is_unworked && cell.get_value().as_f64() == Some(0.0))) && blanks.len() < MAX_BYTES / 64 {
            blanks.push(cell.get_position());
        }
        let text = match cell.get_value() {
            DataRef::Int(number) => shown(*number as f64),
            DataRef::Float(number) => shown(*number),
            DataRef::DateTime(moment) if formats.get(style).is_some_and(Option::is_some) => shown(moment.as_f64()),
            DataRef::DateTime(moment) => {
                let (year, month, day, ..) = moment.to_ymd_hms_milli();
                format!("{year:04}-{month:02}-{day:02}")
            }
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
            DataRef::SharedString(text) => (*text).into(),
            DataRef::Bool(flag) => flag.to_string().to_uppercase(),
            DataRef::Error(error) => {
                faults.insert(place(cell.get_position()), format!("shows the error {error}; mend its formula"));
                error.to_string()
            }
            DataRef::Empty => continue,
        };
        put(&mut cells, place(cell.get_position()), tidy(&text))?;
    }
    drop(reader);

    if !blanks.is_empty() {
        // A script writes a formula without its result.
        let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
        while let Some(cell) = reader.next_formula().map_err(unreadable)? {
            if !cell.get_value().is_empty() && blanks.binary_search(&cell.get_position()).is_ok() {
                let fault = "is a formula that was never worked out; open the file in a spreadsheet and save it";
                faults.insert(place(cell.get_position()), fault.into());
            }
        }
    }
    // A cell that is merged downwards shows its value beside each of its rows.
    for merged in book.merge_cells_by_sheet_name(name).map_err(unreadable)? {
        let ((top, column), (bottom, _)) = (place(merged.start), place(merged.end));
        let Some(text) = cells.get(&top).and_then(|row| row.get(column)).cloned() else { continue };
        let below: Vec<usize> = cells.range(top..=bottom.max(top)).skip(1).map(|(row, _)| *row).collect();
        below.into_iter().try_for_each(|row| put(&mut cells, (row, column), text.clone()))?;
    }
    // Only a text file can tell a note from a row whose other cells are empty.
    let row = |(at, mut cells): (usize, Vec<String>)| {
        cells.resize(cells.len().max(2), String::new());
        Row::new(at + 1, cells)
    };
    Ok(Sheet { rows: cells.into_iter().filter_map(row).collect(), faults })
}

/// `None` for a number that is shown as it is.
fn format_of(format: &calamine::NumberFormat) -> Option<NumberFormat> {
    let code = match (format.format_id, format.format_code.as_str()) {
        // These look different in each country, and the file does not say where it was saved.
        (Some(14), _) => "yyyy-mm-dd",
        (Some(22), _) => "yyyy-mm-dd hh:mm",
        (_, code) if code == "@" || code.eq_ignore_ascii_case("general") => return None,
        (_, code) => code,
    };
    NumberFormat::parse(code).ok()
}
