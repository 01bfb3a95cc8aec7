//! Tuning spaces as Kernel Tuner records them: its cache files, and the T4 format.

use std::collections::HashMap;

use serde_json::Value;

use super::playback::{Configuration, Recording};

/// The `time` that older versions of Kernel Tuner gave a failure.
const FAILURE_TIME: f64 = 1e20;

/// A configuration whose parameters are still text.
struct Entry {
    words: Vec<String>,
    recording: Recording,
}

pub fn parse(text: &str) -> Result<Vec<Configuration>, String> {
    let file: Value = serde_json::from_str(text).or_else(|error| {
        // Kernel Tuner closes a cache's braces only when a run ends.
        let closed = format!("{}}}}}", text.trim_end().trim_end_matches(','));
        serde_json::from_str(&closed).map_err(|_| format!("the JSON is damaged: {error}"))
    })?;
    let entries: Vec<Entry> = match (&file["cache"], &file["results"]) {
        (Value::Object(cache), _) => (cache.iter())
            .map(|(key, entry)| cache_entry(key, entry, &file["tune_params_keys"]))
            .collect::<Result<_, _>>()?,
        (_, Value::Array(results)) => results.iter().map(t4_entry).collect::<Result<_, _>>()?,
        _ => return Err("this JSON is no Kernel Tuner cache: it has no `cache` object".into()),
    };
    numbered(entries)
}

fn cache_entry(key: &str, entry: &Value, names: &Value) -> Result<Entry, String> {
    let value = |name: &Value| entry.get(name.as_str()?).map(word);
    let named = names
        .as_array()
        .and_then(|it| it.iter().map(value).collect());
    let has_failed = match &entry["time"] {
        Value::String(_) => true,
        time => time.as_f64().is_some_and(|time| time >= FAILURE_TIME),
    };
    let times = match entry["times"].as_array() {
        Some(times) if !times.is_empty() => times,
        _ => std::slice::from_ref(&entry["time"]),
    };
    Ok(Entry {
        words: named.unwrap_or_else(|| key.split(',').map(str::to_owned).collect()),
        recording: recording(key.to_owned(), (!has_failed).then_some(times))?,
    })
}

fn t4_entry(result: &Value) -> Result<Entry, String> {
    let configuration = result["configuration"]
        .as_object()
        .ok_or("this JSON is no T4 file: a result has no `configuration`")?;
    let words: Vec<String> = configuration.values().map(word).collect();
    let is_valid = (result["invalidity"].as_str()).is_none_or(|verdict| verdict == "correct");
    let times = result["times"]["runtimes"].as_array().filter(|_| is_valid);
    Ok(Entry {
        recording: recording(words.join(","), times.map(Vec::as_slice))?,
        words,
    })
}

fn word(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// A configuration without times has failed.
fn recording(name: String, times: Option<&[Value]>) -> Result<Recording, String> {
    let sample = |time: &Value| match time.as_f64() {
        Some(time) if time >= 0.0 => Ok(Some(time)),
        _ => Err(format!("configuration {name:?} has {time} for a time")),
    };
    let samples = match times {
        Some(times) => times.iter().map(sample).collect::<Result<_, _>>()?,
        None => vec![None],
    };
    Ok(Recording { name, samples })
}

/// Turns parameters into numbers. Those that are names are numbered as they first appear.
fn numbered(entries: Vec<Entry>) -> Result<Vec<Configuration>, String> {
    let first = entries.first().ok_or("it holds no configurations")?;
    let count = first.words.len();
    let mut labels = vec![HashMap::new(); count];
    let configuration = |Entry { words, recording }| {
        if words.len() != count {
            return Err(format!(
                "configuration {:?} has {} parameters, where the first has {count}",
                recording.name,
                words.len()
            ));
        }
        let number = |(word, labels): (String, &mut HashMap<String, f64>)| {
            let next = labels.len() as f64;
            (word.trim().parse()).unwrap_or_else(|_| *labels.entry(word).or_insert(next))
        };
        Ok(Configuration {
            parameters: words.into_iter().zip(&mut labels).map(number).collect(),
            recording,
        })
    };
    entries.into_iter().map(configuration).collect()
}
