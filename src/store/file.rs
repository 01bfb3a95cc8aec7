//! The store's file: creating it, upgrading it, and setting it aside when it is damaged.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::Warn;

/// Each takes the format before it to the next. Their number is the format that this release writes.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
pub const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// "GPUD", in SQLite's header.
const APPLICATION_ID: i32 = 0x4750_5544;
/// Where the header has it, by SQLite's "Database File Format".
const APPLICATION_ID_OFFSET: u64 = 68;
/// A write takes milliseconds, so only a process that is stuck holds a lock for this long.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Why a file cannot serve. Each message goes on from "the store FILE".
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("is damaged ({0})")]
    Damaged(String),
    #[error("has format {0}, from a newer gpuderby, and was left untouched")]
    Newer(usize),
    #[error("is another program's database, and was left untouched")]
    Foreign,
    #[error("is some other kind of file, and was left untouched")]
    Unmarked,
    #[error("cannot be used ({0})")]
    Other(String),
}

impl From<rusqlite::Error> for Unusable {
    fn from(error: rusqlite::Error) -> Self {
        if let rusqlite::Error::FromSqlConversionFailure(_, _, cause) = error {
            return Self::Other(format!("a row cannot be read: {cause}"));
        }
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}

impl Unusable {
    /// Only a file that was a store can be a damaged one.
    fn of_file(self, path: &Path) -> Self {
        match self {
            Self::Damaged(_) if !is_store(path) => Self::Unmarked,
            other => other,
        }
    }
}

/// Whether a file has the mark of a store of any format, sound or not.
pub fn is_store(path: &Path) -> bool {
    let mut mark = [0; 4];
    crate::file::starts_with(path, SQLITE_MAGIC)
        && File::open(path)
            .and_then(|file| file.read_exact_at(&mut mark, APPLICATION_ID_OFFSET))
            .is_ok()
        && mark == APPLICATION_ID.to_be_bytes()
}

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// The file that a connection has open.
pub struct OpenFile {
    pub path: PathBuf,
    inode: u64,
    /// What was found to be wrong with it after it was opened.
    pub damage: Option<String>,
}

impl OpenFile {
    pub fn has_moved(&self) -> bool {
        !fs::metadata(&self.path).is_ok_and(|now| now.ino() == self.inode)
    }

    /// A name beside the file's own.
    pub fn sibling(&self, suffix: &str) -> PathBuf {
        with_suffix(&self.path, suffix)
    }
}

/// Opens the file, first setting it aside if it is damaged or is the one that `previous` found so.
pub fn connect(
    path: &Path,
    previous: Option<&OpenFile>,
    warn: &Warn,
) -> Result<(Connection, OpenFile), Unusable> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let _turn = take_turn(folder);

    let found = fs::metadata(&path);
    found.iter().try_for_each(require_plain_file)?;
    let opened = match found {
        Ok(found) if found.len() == 0 => {
            let connection = open(&path)?;
            warn(&format!(
                "the store {} was empty, and has been started anew",
                path.display()
            ));
            Ok(connection)
        }
        _ => match previous
            .filter(|place| !place.has_moved())
            .and_then(|place| place.damage.clone())
        {
            Some(why) => Err(Unusable::Damaged(why)),
            None => open(&path),
        },
    };
    let connection = match opened.map_err(|trouble| trouble.of_file(&path)) {
        Err(damaged @ Unusable::Damaged(_)) => {
            let kept = set_aside(&path)?;
            warn(&format!(
                "the store {} {damaged}: it is kept as {}, and a new one is begun",
                path.display(),
                kept.display()
            ));
            open(&path)?
        }
        other => other?,
    };
    let inode = fs::metadata(&path)?.ino();
    Ok((
        connection,
        OpenFile {
            path,
            inode,
            damage: None,
        },
    ))
}

/// Makes processes open a store one at a time, so that none takes another's new file for a damaged
/// one. Where folders cannot be locked, SQLite's own locks still keep the data whole.
fn take_turn(folder: &Path) -> Option<File> {
    let (folder, start) = (File::open(folder).ok()?, Instant::now());
    while matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock))
        && start.elapsed() < LOCK_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    Some(folder)
}

fn open(path: &Path) -> Result<Connection, Unusable> {
    let (mut connection, format) = open_as_it_is(path, OpenFlags::default())?;
    if format < MIGRATIONS.len() {
        upgrade(&mut connection)?;
    }
    Ok(connection)
}

/// Opens a file that exists. One of an older format is upgraded in a copy.
pub fn open_to_read(path: &Path) -> Result<Connection, Unusable> {
    require_plain_file(&fs::metadata(path)?)?;
    // Not read-only: SQLite could then not roll back what a killed writer left.
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    let (mut connection, format) =
        open_as_it_is(path, flags).map_err(|trouble| trouble.of_file(path))?;
    if format < MIGRATIONS.len() {
        connection = in_memory(Some(&connection));
        upgrade(&mut connection)?;
    }
    connection.pragma_update(None, "query_only", true)?;
    Ok(connection)
}

fn require_plain_file(found: &fs::Metadata) -> Result<(), Unusable> {
    (found.is_file().then_some(())).ok_or_else(|| Unusable::Other("it is not a plain file".into()))
}

/// A sound file, and its format.
fn open_as_it_is(path: &Path, flags: OpenFlags) -> Result<(Connection, usize), Unusable> {
    // A rollback journal rather than a write-ahead log, which is unsafe on a network home folder.
    let mut connection = Connection::open_with_flags(path, flags - OpenFlags::SQLITE_OPEN_URI)?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    let reading = connection.transaction()?;
    let format = inspect(&reading)?;
    let (pages, page_bytes) = (
        number(&reading, "page_count")?,
        number(&reading, "page_size")?,
    );
    // SQLite overlooks a tail, and a last page that is cut short.
    let bytes = fs::metadata(path)?.len();
    if bytes != (pages * page_bytes) as u64 {
        return Err(Unusable::Damaged(format!(
            "it has {bytes} bytes, and should have {}",
            pages * page_bytes
        )));
    }
    drop(reading);
    Ok((connection, format))
}

/// The format of a store of ours, or 0 for a new file.
fn inspect(connection: &Connection) -> Result<usize, Unusable> {
    let objects: i64 =
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match (
        number(connection, "application_id")?,
        number(connection, "user_version")? as usize,
    ) {
        (0, 0) if objects == 0 => Ok(0),
        (id, _) if id != i64::from(APPLICATION_ID) => Err(Unusable::Foreign),
        (_, format) if format > MIGRATIONS.len() => Err(Unusable::Newer(format)),
        (_, format) => Ok(format),
    }
}

fn number(connection: &Connection, pragma: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, pragma, |row| row.get(0))
}

fn upgrade(connection: &mut Connection) -> Result<(), Unusable> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Asked again under the lock: another process may have been first.
    for migration in &MIGRATIONS[inspect(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    Ok(transaction.commit()?)
}

/// A copy of a store if it can be read, and otherwise an empty one.
pub fn in_memory(original: Option<&Connection>) -> Connection {
    let blank = || Connection::open_in_memory().expect("memory for an empty database");
    let copy = |original| {
        let mut copy = blank();
        let step = Backup::new(original, &mut copy).ok()?.step(-1).ok()?;
        (step == rusqlite::backup::StepResult::Done).then_some(copy)
    };
    original.and_then(copy).unwrap_or_else(|| {
        let mut connection = blank();
        upgrade(&mut connection).expect("the schema is valid");
        connection
    })
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let name = |number| with_suffix(path, &format!(".damaged-{number}"));
    let kept = (1..u32::MAX)
        .map(name)
        .find(|name| !name.exists())
        .ok_or(io::ErrorKind::AlreadyExists)?;
    fs::rename(path, &kept)?;
    // Left behind, SQLite's journal would be played into the new file. Usually there is none.
    let _ = fs::rename(
        with_suffix(path, "-journal"),
        with_suffix(&kept, "-journal"),
    );
    Ok(kept)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
