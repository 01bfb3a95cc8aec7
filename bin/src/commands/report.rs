//! `gpuderby report`.

use std::path::PathBuf;

use gpuderby::report::html;

use crate::failure::Failure;
use crate::options::Sharing;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the page goes, or - for standard output
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    #[command(flatten)]
    sharing: Sharing,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    (arguments.sharing).write(Some(&arguments.output), |records, to| {
        to.write_all(html::page(records).as_bytes())
    })
}
