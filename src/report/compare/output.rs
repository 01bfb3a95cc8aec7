//! A comparison as a table and as JSON.

use std::fmt;

use serde_json::{Value, json};

use super::{Comparison, OBSERVATIONS, Parts, Row, Series, Verdict};
use crate::report::grouped;
use crate::report::json::SCHEMA;
use crate::report::layout::{Align, columns, time};
use crate::store::Workload;
use crate::terminal::printable;

const VERDICTS: [Verdict; 5] = [
    Verdict::Faster,
    Verdict::Slower,
    Verdict::Same,
    Verdict::Ambiguous,
    Verdict::Failed,
];

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Series<'_> {
    /// With a job's task, and without its edition.
    fn work(&self) -> String {
        let race = self.newest().0;
        let Parts { settings, task, .. } = self.parts();
        let task = task.map(|task| format!(" task={task}")).unwrap_or_default();
        let settings = format!("{settings}{task}").trim().into();
        let work = Workload {
            settings,
            ..race.workload.clone()
        };
        match race.conditions.as_str() {
            "" => work.to_string(),
            conditions => format!("{work} ({conditions})"),
        }
    }

    fn path(&self) -> String {
        let candidate = self.newest().1;
        let form = candidate.form.map(|form| format!(", fusion {form}"));
        format!("{}{}", candidate.path, form.unwrap_or_default())
    }

    fn kind_name(&self) -> String {
        self.kind().map_or("-".into(), |kind| kind.to_string())
    }

    fn title(&self) -> String {
        let (race, device) = (self.newest().0, self.device().unwrap_or_default());
        format!(
            "{} with inputs {} on {} ({}, {device}, {})",
            self.work(),
            race.workload.inputs,
            self.path(),
            self.kind_name(),
            race.origin.host
        )
    }

    fn task_json(&self) -> Value {
        let (race, candidate) = self.newest();
        let mut task = json!(race.workload);
        task["workload"] = json!(race.workload.id());
        task["path"] = json!(candidate.path);
        task["fusion"] = json!(candidate.form);
        task["device_kind"] = json!(self.kind());
        task
    }

    fn json(&self) -> Value {
        let (race, candidate) = self.newest();
        json!({
            "host": race.origin.host,
            "device": self.device(),
            "driver": self.identity().map(|it| &it.driver),
            "variant": candidate.variant,
            "edition": self.parts().edition,
            "conditions": race.conditions,
            "races": self.0.len(),
            "samples": self.0.iter().map(|entry| entry.1.fit_samples().count()).sum::<usize>(),
            "median_ns": self.median_ns(),
        })
    }
}

impl Row<'_> {
    fn cells(&self) -> Vec<String> {
        let median = |series: &Series| series.median_ns().map_or("-".into(), time);
        let mut cells = vec![
            self.new.newest().0.origin.host.clone(),
            self.base.path(),
            self.base.kind_name(),
            self.verdict.map_or("-".into(), |it| it.to_string()),
        ];
        cells.extend(self.reason.clone());
        if let Some(it) = self.ratio {
            cells.extend([
                median(&self.base),
                median(&self.new),
                format!("{:.3}x", it.estimate),
                format!("{:.3} to {:.3}", it.low, it.high),
            ]);
        }
        cells
    }

    fn kernel_differs(&self) -> bool {
        self.base.parts().edition != self.new.parts().edition
    }

    fn kernel_note(&self) -> Option<String> {
        let (base, new, job) = (
            self.base.parts(),
            self.new.parts(),
            &self.new.newest().0.workload.op,
        );
        let rest = match base.task.and(new.task) {
            Some(_) => "Its arrays and parameters are the same",
            None => {
                "Results of gpuderby 0.1.0 do not show whether the parameters in its file differ too"
            }
        };
        let (before, after) = base
            .edition
            .zip(new.edition)
            .filter(|_| self.kernel_differs())?;
        Some(printable(&format!(
            "The kernel differs, or how its job runs it: edition {before} of {job} became {after}. {rest}."
        )))
    }

    /// What else is not the same on both sides.
    fn differences(&self) -> Vec<String> {
        let (base, new) = (self.base.json(), self.new.json());
        let difference = |field| {
            let (before, after) = (base[field].as_str()?, new[field].as_str()?);
            (before != after).then(|| format!("{field}: {before:?} became {after:?}"))
        };
        ["host", "device", "driver", "conditions"]
            .into_iter()
            .filter_map(difference)
            .collect()
    }
}

impl Comparison<'_> {
    /// Why there is no verdict at all, if there is none.
    pub fn refusal(&self) -> Option<String> {
        if self.rows.iter().any(|row| row.verdict.is_some()) {
            return None;
        }
        let has = |side: usize| {
            let (name, all) = (&self.names[side], &self.unmatched[side]);
            let first = all.first().map_or("no time".into(), Series::title);
            let more = (all.len() > 1).then(|| format!(" and {} more", all.len() - 1));
            format!("{name} has {first}{}", more.unwrap_or_default())
        };
        Some(if self.rows.is_empty() {
            format!(
                "nothing can be compared, as the workload (for a job, its arrays and parameters), conditions, path and kind of device must be the same: {}; {}",
                has(0),
                has(1)
            )
        } else {
            "only simulated results can be compared, and simulated time gives no verdict".into()
        })
    }

    /// For programs.
    pub fn json(&self) -> Value {
        let pair = |row: &Row| {
            let mut pair = row.base.task_json();
            (pair["verdict"], pair["ratio"]) = (json!(row.verdict), json!(row.ratio));
            pair["kernel_differs"] = json!(row.kernel_differs());
            pair["reason"] = json!(row.reason);
            (pair["base"], pair["new"]) = (row.base.json(), row.new.json());
            pair
        };
        let unmatched = ["base", "new"]
            .into_iter()
            .zip(&self.unmatched)
            .flat_map(|(side, all)| {
                all.iter().map(move |series| {
                    let mut task = series.task_json();
                    task[side] = series.json();
                    task
                })
            });
        json!({
            "schema": SCHEMA,
            "base": self.names[0],
            "new": self.names[1],
            "threshold": self.terms.threshold,
            "counts": Value::from_iter(VERDICTS.map(|it| (it.to_string(), self.count(it)))),
            "comparisons": Vec::from_iter(self.rows.iter().map(pair)),
            "unmatched": Vec::from_iter(unmatched),
        })
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [base, new] = self.names.each_ref().map(|name| printable(name));
        let words = ["host", "path", "kind", "verdict"].map(|it| (it, Align::Left));
        let numbers = ["base", "new", "new/base", "95% interval"].map(|it| (it, Align::Right));
        let mut notes = Vec::new();
        for row in &self.rows {
            notes.extend(row.kernel_note());
            notes.extend(row.differences().iter().map(|it| format!("Changed {it}.")));
        }
        for rows in grouped(&self.rows, |row| row.base.work()) {
            let (work, cells) = (
                printable(&rows[0].base.work()),
                Vec::from_iter(rows.iter().map(|row| row.cells())),
            );
            writeln!(f, "{work}\n{}", columns(&[words, numbers].concat(), &cells))?;
        }
        notes.sort();
        notes.dedup();
        for (name, all) in [&base, &new].into_iter().zip(&self.unmatched) {
            let first = all.first().map(|it| printable(&it.title()));
            notes.extend(
                first.map(|it| format!("Not compared: {} of {name}, such as {it}.", all.len())),
            );
        }
        let is_thin = |row: &Row| {
            row.ratio.is_some() && !(row.base.has_enough_runs() && row.new.has_enough_runs())
        };
        if self.rows.iter().any(is_thin) {
            notes.push(format!(
                "With under {OBSERVATIONS} runs a side, an interval leaves out how runs differ from each other."
            ));
        }
        notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let counts = VERDICTS
            .map(|it| format!("{} {it}", self.count(it)))
            .join(", ");
        let percent = (self.terms.threshold * 1e6).round() / 1e4;
        writeln!(f, "{new} against {base}, to within {percent}%: {counts}.")
    }
}
