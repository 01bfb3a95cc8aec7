//! Tuning spaces as Kernel Tuner records them: its cache files, and the T4 format.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::playback::{Configuration, Recording};

/// The `time` that older versions of Kernel Tuner gave a failure.
const FAILURE_TIME: f64 = 1e20;
/// A cache does not say which way its objective is better. Kernel Tuner knows that of these, in `util.py`.
const LOWER_IS_BETTER: [&str; 4] = ["time", "energy", "cost", "loss"];
const HIGHER_IS_BETTER: [&str; 9] = [
    "fitness", "GFLOP/s", "TFLOP/s", "GB/s", "TB/s", "GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J",
];

/// The metric that a search is for.
#[derive(Clone)]
pub struct Objective {
    pub name: String,
    pub is_maximized: bool,
}

pub struct Space {
    /// Unless the objective is the least time, each has one sample: its rank, as the tuner needs costs.
    pub configurations: Vec<Configuration>,
    pub objective: Objective,
    /// The objective's own value for each, where the samples are ranks.
    pub values: Option<Vec<Option<f64>>>,
    /// Whether the file ended inside an entry, which was left out.
    pub was_cut: bool,
}

/// A configuration whose parameters are still text.
struct Entry {
    words: Vec<String>,
    recording: Recording,
}

impl Objective {
    /// The one that a file names, alone or as a list of one.
    fn named(named: &Value) -> Result<Self, String> {
        let name = match (named, named.as_array().map(Vec::as_slice)) {
            (Value::Null, _) | (_, Some([])) => "time".into(),
            (_, Some([name])) => word(name),
            (other, _) => word(other),
        };
        let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(&name));
        let is_maximized = is_among(&HIGHER_IS_BETTER);
        if !is_maximized && !is_among(&LOWER_IS_BETTER) {
            return Err(format!(
                "its objective is {name}: say which way is better, with --minimize METRIC or --maximize METRIC"
            ));
        }
        Ok(Self { name, is_maximized })
    }

    fn is_least_time(&self) -> bool {
        self.name == "time" && !self.is_maximized
    }

    /// The samples of a configuration that has not failed: its times, or else its one value.
    fn samples(
        &self,
        name: &str,
        times: &Value,
        value: Option<&Value>,
    ) -> Result<Vec<Option<f64>>, String> {
        let metric = &self.name;
        let values = match (times.as_array(), value) {
            (Some(times), _) if self.is_least_time() && !times.is_empty() => times,
            (_, Some(value)) => std::slice::from_ref(value),
            (_, None) => return Err(format!("configuration {name:?} has no {metric}")),
        };
        let sample = |value: &Value| match number(value) {
            Some(number) if number >= 0.0 || metric != "time" => Ok(Some(number)),
            // It was NaN or infinite.
            None if value.is_null() => Ok(None),
            _ => Err(format!("configuration {name:?} has {value} for a {metric}")),
        };
        values.iter().map(sample).collect()
    }
}

/// With no objective, the file's own.
pub fn parse(text: &str, wanted: Option<Objective>) -> Result<Space, String> {
    let (file, was_cut) = json(&without_non_finite(text))?;
    let objective = |named| wanted.map_or_else(|| Objective::named(named), Ok);
    let (objective, entries): (_, Result<_, _>) = match (&file["cache"], &file["results"]) {
        (Value::Object(cache), _) => {
            let (objective, names) = (objective(&file["objective"])?, &file["tune_params_keys"]);
            let entries = cache
                .iter()
                .map(|(key, entry)| cache_entry(key, entry, names, &objective));
            (objective.clone(), entries.collect())
        }
        (_, results @ Value::Array(list)) => {
            let objective = objective(&results[0]["objectives"])?;
            let entries = list
                .iter()
                .map(|result| t4_entry(result, &results[0], &objective));
            (objective.clone(), entries.collect())
        }
        _ => return Err("this JSON is no Kernel Tuner cache: it has no `cache` object".into()),
    };
    let mut configurations = numbered(entries?)?;
    Ok(Space {
        values: (!objective.is_least_time()).then(|| rank(&mut configurations, &objective)),
        configurations,
        objective,
        was_cut,
    })
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. They become `null`.
fn without_non_finite(text: &str) -> Cow<'_, str> {
    const WORDS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];
    if !WORDS.iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let (mut plain, mut in_string) = (String::with_capacity(text.len()), false);
    for part in text.split_inclusive('"') {
        let nulled =
            || (WORDS.iter()).fold(part.to_owned(), |part, word| part.replace(word, "null"));
        plain += &if in_string {
            part.into()
        } else {
            Cow::from(nulled())
        };
        let backslashes = part.bytes().rev().skip(1).take_while(|&it| it == b'\\');
        in_string ^= backslashes.count() % 2 == 0;
    }
    plain.into()
}

/// The file, and whether a part of an entry was dropped from its end.
fn json(text: &str) -> Result<(Value, bool), String> {
    let error = match serde_json::from_str(text) {
        Ok(file) => return Ok((file, false)),
        Err(error) => error,
    };
    // Kernel Tuner adds an entry at a time, and closes a cache's two braces only when a run ends.
    let (whole, rest) = text.split_at(text.rfind('}').map_or(0, |at| at + 1));
    let closed = |braces| serde_json::from_str(&format!("{whole}{braces}")).ok();
    let file = ["}}", "}"].into_iter().find_map(closed);
    let file = file.filter(|file: &Value| file["cache"].is_object());
    let file = file.ok_or_else(|| format!("the JSON is damaged: {error}"))?;
    Ok((file, rest.contains('"')))
}

fn cache_entry(
    key: &str,
    entry: &Value,
    names: &Value,
    objective: &Objective,
) -> Result<Entry, String> {
    let value = |name: &Value| entry.get(name.as_str()?).map(word);
    let named = names
        .as_array()
        .and_then(|it| it.iter().map(value).collect());
    // Before `__error__`, the name of the failure stood in place of the objective.
    let is_a_name = |value: &Value| value.is_string() && number(value).is_none();
    let has_failed = !entry["__error__"].is_null()
        || ["time", &objective.name]
            .into_iter()
            .any(|metric| is_a_name(&entry[metric]))
        || (entry.as_object().into_iter().flatten())
            .any(|(_, it)| it.as_str().is_some_and(is_failure))
        || number(&entry["time"]).is_some_and(|time| time >= FAILURE_TIME);
    let samples = match has_failed {
        true => vec![None],
        false => objective.samples(key, &entry["times"], entry.get(&objective.name))?,
    };
    Ok(Entry {
        words: named.unwrap_or_else(|| key.split(',').map(str::to_owned).collect()),
        recording: Recording {
            name: key.to_owned(),
            samples,
        },
    })
}

fn is_failure(word: &str) -> bool {
    matches!(
        word,
        "ErrorConfig" | "InvalidConfig" | "CompilationFailedConfig" | "RuntimeFailedConfig"
    )
}

fn t4_entry(result: &Value, first: &Value, objective: &Objective) -> Result<Entry, String> {
    let configuration = result["configuration"]
        .as_object()
        .ok_or("this JSON is no T4 file: a result has no `configuration`")?;
    // In the order of the first, as the order of an object's keys means nothing.
    let names = first["configuration"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys());
    let mut parameters = Vec::from_iter(configuration);
    parameters.sort_by_key(|it| names.clone().position(|name| name == it.0));
    let words = Vec::from_iter(parameters.into_iter().map(|it| word(it.1)));
    let is_valid = (result["invalidity"].as_str()).is_none_or(|verdict| verdict == "correct");
    let mut measurements = result["measurements"].as_array().into_iter().flatten();
    let measured = measurements.find(|it| it["name"] == *objective.name);
    let (name, times) = (words.join(","), &result["times"]["runtimes"]);
    let samples = match measured.map(|it| &it["value"]) {
        _ if !is_valid => vec![None],
        // It was checked, and never timed.
        None if objective.is_least_time() => objective.samples(&name, times, Some(&Value::Null))?,
        value => objective.samples(&name, times, value)?,
    };
    Ok(Entry {
        recording: Recording { name, samples },
        words,
    })
}

fn number(value: &Value) -> Option<f64> {
    let quoted = || value.as_str()?.trim().parse().ok();
    value
        .as_f64()
        .or_else(quoted)
        .filter(|it: &f64| it.is_finite())
}

fn word(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Replaces each configuration's one value with its rank, and returns the values. The search goes by
/// order alone, so it learns nothing from this of what it has not measured.
fn rank(configurations: &mut [Configuration], objective: &Objective) -> Vec<Option<f64>> {
    let values = Vec::from_iter(configurations.iter().map(|it| it.recording.samples[0]));
    let cost = |value: f64| {
        if objective.is_maximized {
            -value
        } else {
            value
        }
    };
    let mut costs = Vec::from_iter(values.iter().flatten().copied().map(cost));
    costs.sort_by(f64::total_cmp);
    for configuration in configurations {
        let place = |value| 1 + costs.partition_point(|&other| other < cost(value));
        let sample = &mut configuration.recording.samples[0];
        *sample = sample.map(|value| place(value) as f64);
    }
    values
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
