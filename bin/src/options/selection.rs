//! Which stored results to read.

use std::path::{Path, PathBuf};

use clap::Args;
use gpuderby::store::{Filter, Records};

use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Which results")]
pub struct Selection {
    /// The store [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Only this run: its id, the beginning of that, or `last`
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only runs with this label
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only this operation
    #[arg(long, value_name = "NAME")]
    op: Option<String>,
}

impl Selection {
    pub fn store(&self) -> Option<&Path> {
        self.store.as_deref()
    }

    pub fn filter(&self) -> Filter {
        Filter {
            run: self.run.clone(),
            label: self.label.clone(),
            host: self.host.clone(),
            op: self.op.clone(),
        }
    }

    /// Fails if there are none.
    pub fn read(&self) -> Result<Records, Failure> {
        let records = Records::read(self.store(), &self.filter()).map_err(Failure::usage)?;
        if records.is_empty() {
            return Err(Failure::usage(self.lack()));
        }
        Ok(records)
    }

    /// Says that there are none.
    pub fn lack(&self) -> String {
        let options = [
            ("run", &self.run),
            ("label", &self.label),
            ("host", &self.host),
            ("op", &self.op),
        ];
        let given = options
            .iter()
            .filter_map(|(name, value)| Some(format!(" with the {name} {:?}", value.as_ref()?)));
        format!(
            "the store has no results{}",
            Vec::from_iter(given).join(" and")
        )
    }
}
