//! Records to rows and back. A record's fields, as an export names them, are its table's columns.

use rusqlite::types::{Type, Value as Cell, ValueRef};
use rusqlite::{Row, Transaction, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// SQLite has no types for these, and holds them as integers and as text.
const BOOLEAN_COLUMNS: [&str; 1] = ["selected"];
const JSON_COLUMNS: [&str; 2] = ["kernel", "costs"];

/// Adds a row of a record's fields and of the columns in `more`, and returns its id.
pub(super) fn insert(
    store: &Transaction,
    table: &str,
    record: &impl Serialize,
    more: Value,
) -> rusqlite::Result<i64> {
    let fields = serde_json::to_value(record).expect("plain data");
    let mut row: Map<_, _> = [fields, more]
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .flat_map(std::mem::take)
        .collect();
    // These have tables of their own.
    row.retain(|name, _| !["host", "candidates"].contains(&name.as_str()));
    let names = Vec::from_iter(row.keys().map(String::as_str)).join(", ");
    let places = vec!["?"; row.len()].join(", ");
    store
        .prepare_cached(&format!("INSERT INTO {table} ({names}) VALUES ({places})"))?
        .insert(params_from_iter(row.into_values().map(cell)))
}

fn cell(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => number.as_i64().map_or(number.as_f64().into(), Cell::from),
        Value::String(text) => text.into(),
        nested => nested.to_string().into(),
    }
}

/// The value in the column that has this place and this name.
pub(super) fn field(row: &Row, index: usize, name: &str) -> rusqlite::Result<Value> {
    Ok(match row.get_ref(index)? {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(truth) if BOOLEAN_COLUMNS.contains(&name) => (truth != 0).into(),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) if JSON_COLUMNS.contains(&name) => {
            serde_json::from_slice(text).map_err(unreadable)?
        }
        ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
    })
}

/// A row as an object.
fn fields(row: &Row) -> rusqlite::Result<Map<String, Value>> {
    let names = row.as_ref().column_names().into_iter().enumerate();
    names
        .map(|(index, name)| Ok((name.to_owned(), field(row, index, name)?)))
        .collect()
}

/// A row as a record, but for the list that another table holds, which is left empty.
pub(super) fn record<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    let mut fields = fields(row)?;
    fields.extend(["candidates", "samples"].map(|list| (list.into(), Value::Array(Vec::new()))));
    serde_json::from_value(fields.into()).map_err(unreadable)
}

fn unreadable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into())
}
