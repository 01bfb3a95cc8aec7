//! `gpuderby results`: what the store holds.

mod compare;
mod export;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use gpuderby::report::json::SCHEMA;
use gpuderby::report::runs;
use gpuderby::store::{Imported, Records, StoreError, Warn};
use serde_json::json;

use crate::console;
use crate::failure::Failure;
use crate::options::Selection;

#[derive(Subcommand)]
pub enum Command {
    /// List the runs, the newest last
    List(List),
    /// Write results as CSV, JSON or T4, with no user's or host's name
    Export(export::Arguments),
    /// Add the results of JSON exports or of other stores
    Import(Import),
    /// Say whether NEW is faster or slower than BASE. Exits with 1 if something is slower or fails
    Compare(compare::Arguments),
}

#[derive(Args)]
pub struct List {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Args)]
pub struct Import {
    /// JSON exports or stores. If one is refused, none is added
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The store to add to [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(command: &Command) -> Result<(), Failure> {
    match command {
        Command::List(arguments) => list(arguments),
        Command::Export(arguments) => export::execute(arguments),
        Command::Import(arguments) => import(arguments),
        Command::Compare(arguments) => compare::execute(arguments),
    }
}

fn list(List { json, selection }: &List) -> Result<(), Failure> {
    let (records, lack) = match Records::read(selection.store(), &selection.filter()) {
        Ok(records) => (records, selection.lack()),
        Err(absent @ StoreError::Absent(_)) => (Records::default(), absent.to_string()),
        Err(error) => return Err(Failure::usage(error)),
    };
    if records.is_empty() {
        console::note(lack);
    }
    match json {
        true => console::print_json(&runs::json(&records)),
        false if records.is_empty() => Ok(()),
        false => console::print(runs::table(&records)),
    }
}

fn import(Import { files, store, json }: &Import) -> Result<(), Failure> {
    let batches: Result<Vec<_>, _> = files.iter().map(|file| Records::from_file(file)).collect();
    let batches = batches.map_err(Failure::usage)?;
    let warn: Warn = std::sync::Arc::new(|line| console::note(line));
    let Imported { new, known } = Records::import(&batches, store.as_deref(), &warn)
        .map_err(|error| Failure::work(format!("nothing was imported: {error}")))?;
    if *json {
        console::print_json(&json!({"schema": SCHEMA, "new": new, "known": known}))
    } else {
        console::print(format_args!(
            "Results added: {new}. Already in the store: {known}.\n"
        ))
    }
}
