//! `--format` and `--output`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::destination;
use crate::record::Run;
use crate::report::pen::Pen;
use crate::report::study::StudyReport;
use crate::report::text;
use crate::report::{Conclusion, Subject, csv, html, json, junit, markdown};
use crate::suite::Suite;
use crate::text::{Inert, Notation};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
    #[value(alias = "md")]
    Markdown,
    Html,
    Csv,
}

impl Format {
    fn notation(self) -> Notation {
        match self {
            Self::Text | Self::Markdown | Self::Csv => Notation::Text,
            Self::Json => Notation::Json,
            Self::Junit | Self::Html => Notation::Markup,
        }
    }
}

/// These hold text, or whatever `--format` says.
const PLAIN_ENDINGS: &[&str] = &["log", "out", "text", "tmp"];
/// These name other formats so surely that not even `--format` makes them right.
const FOREIGN_ENDINGS: &[&str] = &[
    "tsv", "xls", "xlsx", "xlsm", "ods", "parquet", "db", "sqlite", "jsonl", "ndjson", "yaml", "yml", "toml", "sarif",
    "tap", "trx", "pdf", "doc", "docx", "odt", "rtf", "pptx", "png", "jpg", "jpeg", "svg", "zip", "gz",
];

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Only runs can be csv [default: by the ending of --output, or else text]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of stdout; repeat it for several formats, each by its file's ending
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
}

impl Output {
    pub fn wants(&self, format: Format) -> bool {
        self.targets().iter().any(|(_, wanted)| *wanted == format)
    }

    pub fn is_text_on_stdout(&self) -> bool {
        self.targets() == [(None, Format::Text)]
    }

    /// Finds a path that cannot be written before a run has been paid for.
    pub fn check(&self) -> Result<()> {
        self.output.iter().try_for_each(|path| self.check_ending(path))?;
        self.output.iter().try_for_each(|path| make_room(path))
    }

    /// For a command whose findings are not conversations.
    pub fn check_no_csv(&self) -> Result<()> {
        ensure!(
            !self.wants(Format::Csv),
            "CSV has a row for each conversation, which cannot hold what this command finds; use JSON"
        );
        Ok(())
    }

    /// A file's name must not promise a format that it does not hold.
    fn check_ending(&self, path: &Path) -> Result<()> {
        let ending = ending_of(path);
        // An ending such as that of `report.2027-03-01` names no format.
        let is_word = ending.starts_with(|c: char| c.is_ascii_alphabetic());
        let is_unknown = is_word && format_by_ending(path).is_none() && !PLAIN_ENDINGS.contains(&ending.as_str());
        ensure!(
            !FOREIGN_ENDINGS.contains(&ending.as_str()) && (self.format.is_some() || !is_unknown),
            "--output {}: Etude writes no .{ending} files; end the name in .txt, .json, .xml (JUnit), .md, .html or .csv",
            path.display()
        );
        Ok(())
    }

    /// As [`Output::check`]. A slip such as `-o support.yaml` must not cost the user a file that the command reads.
    pub fn check_spares<'a>(&self, suites: &[Suite], inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let inputs: Vec<&Path> = inputs.into_iter().collect();
        let check_each = || {
            self.output.iter().try_for_each(|path| {
                let is_source = suites.iter().flat_map(|suite| &suite.files).any(|file| is_same_file(path, file));
                ensure!(!is_source, "--output would overwrite {}, which is part of the suite", path.display());
                inputs.iter().try_for_each(|input| check_is_not_input(path, input))
            })
        };
        check_each()?;
        self.check()?;
        // A path such as `new/../b.json` leads somewhere only now that its folders are made.
        check_each()
    }

    /// Text shows whole conversations only when `transcripts` is set. The other formats do not ask.
    pub fn runs(&self, runs: &[Run], transcripts: bool) -> Result<()> {
        self.report(&runs.iter().map(Subject::from).collect::<Vec<_>>(), transcripts)
    }

    pub fn report(&self, subjects: &[Subject<'_>], transcripts: bool) -> Result<()> {
        self.report_with(subjects, |out, pen| text::report(out, subjects, transcripts, pen))
    }

    /// As [`Output::report`], with a text of its own.
    pub fn report_with(
        &self,
        subjects: &[Subject<'_>],
        text: impl Fn(&mut dyn Write, Pen) -> Result<()>,
    ) -> Result<()> {
        self.write(|format, out, pen| match format {
            Format::Text => text(out, pen),
            Format::Json => json::report(out, subjects),
            Format::Junit => junit::report(out, subjects),
            Format::Markdown => Ok(out.write_all(markdown::report(subjects).as_bytes())?),
            Format::Html => html::report(out, subjects),
            Format::Csv => csv::report(out, subjects),
        })?;
        subjects.iter().for_each(|subject| self.tell_verdict(&subject.run.header.suite, subject.conclusion()));
        Ok(())
    }

    pub fn studies(&self, studies: &[StudyReport]) -> Result<()> {
        let joined =
            |render: &dyn Fn(&StudyReport) -> String| studies.iter().map(render).collect::<Vec<_>>().join("\n");
        self.write(|format, out, pen| match format {
            Format::Text if studies.len() > 1 => {
                Ok(out
                    .write_all(joined(&|it| format!("{}\n{}", pen.bold(&it.suite), text::study(it, pen))).as_bytes())?)
            }
            Format::Text => Ok(out.write_all(joined(&|it| text::study(it, pen)).as_bytes())?),
            Format::Json => json::write_one_or_array(out, &Vec::from_iter(studies.iter().map(|it| &it.json))),
            Format::Junit => junit::studies(out, studies),
            Format::Markdown => Ok(out.write_all(joined(&markdown::study).as_bytes())?),
            Format::Html => html::studies(out, studies),
            Format::Csv => self.check_no_csv(),
        })?;
        studies.iter().for_each(|study| self.tell_verdict(&study.suite, study.conclusion.clone()));
        Ok(())
    }

    /// Takes out the files whose names are a suite's and no report's.
    pub fn take_suite_files(&mut self) -> Vec<PathBuf> {
        self.output.extract_if(.., |path| ["yaml", "yml"].contains(&ending_of(path).as_str())).collect()
    }

    fn write(&self, render: impl Fn(Format, &mut dyn Write, Pen) -> Result<()>) -> Result<()> {
        self.check()?;
        self.targets().into_iter().try_for_each(|(path, format)| {
            let pen = path.map_or_else(|| pen_for(&std::io::stdout()), |_| Pen { colour: false });
            let write = |out: &mut dyn Write| write_inert(out, format.notation(), |out| render(format, out, pen));
            match path {
                // Without a byte-order mark, Excel does not read a file as UTF-8.
                Some(path) if format == Format::Csv => destination::to_file(path, |out| {
                    out.write_all("\u{feff}".as_bytes())?;
                    write(out)
                }),
                Some(path) => destination::to_file(path, write),
                None => destination::to_stdout(write),
            }
        })
    }

    /// Someone who reads only the log still has to learn the verdict.
    fn tell_verdict(&self, suite: &str, conclusion: Conclusion) {
        if !self.output.is_empty() {
            let pen = pen_for(&std::io::stderr());
            tell!("{}: {}", pen.plain(suite), text::verdict(conclusion, None, pen).trim_end());
        }
    }

    /// Where to write, with `None` for stdout, and in what format.
    fn targets(&self) -> Vec<(Option<&Path>, Format)> {
        let format_of = |path: &Path| {
            let by_ending = format_by_ending(path);
            if self.output.len() > 1 { by_ending.or(self.format) } else { self.format.or(by_ending) }
        };
        if self.output.is_empty() {
            return vec![(None, self.format.unwrap_or(Format::Text))];
        }
        self.output.iter().map(|path| (Some(path.as_path()), format_of(path).unwrap_or(Format::Text))).collect()
    }
}

fn ending_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn format_by_ending(path: &Path) -> Option<Format> {
    match ending_of(path).as_str() {
        "json" => Some(Format::Json),
        "xml" => Some(Format::Junit),
        "md" | "markdown" => Some(Format::Markdown),
        "html" | "htm" => Some(Format::Html),
        "csv" => Some(Format::Csv),
        "txt" => Some(Format::Text),
        _ => None,
    }
}

pub fn check_is_not_input(output: &Path, input: &Path) -> Result<()> {
    let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    ensure!(
        !is_same_file(output, input),
        "--output would overwrite {}, which this command reads; name another file",
        output.display()
    );
    Ok(())
}

/// Only a regular file counts, since a terminal may well be both read and written.
fn is_same_file(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|file| (file.dev(), file.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| path.canonicalize().ok();
    a.is_file() && identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Creates the folder that `path` is to be written in.
pub fn make_room(path: &Path) -> Result<()> {
    ensure!(!path.is_dir(), "--output {} is a folder; name a file", path.display());
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

pub fn pen_for(stream: &impl IsTerminal) -> Pen {
    Pen { colour: stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    let mut text = Vec::new();
    write_inert(&mut text, Notation::Json, |out| json::write(out, value))?;
    Ok(String::from_utf8(text)?)
}

pub fn print(bytes: &[u8]) -> Result<()> {
    destination::to_stdout(|out| write_inert(out, Notation::Text, |out| Ok(out.write_all(bytes)?)))
}

/// Files are made inert too, since they get printed.
fn write_inert(
    out: &mut dyn Write,
    notation: Notation,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut out = Inert::new(out, notation);
    write(&mut out)?;
    Ok(out.flush()?)
}
