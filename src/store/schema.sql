-- Format 1. Never edit this file once it is released: add a migration.

CREATE TABLE races (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    label TEXT,
    host TEXT NOT NULL,
    unix_time REAL NOT NULL,
    op TEXT NOT NULL,
    shape TEXT NOT NULL,
    settings TEXT NOT NULL,
    dtype TEXT NOT NULL,
    flops INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    reason TEXT NOT NULL,
    inputs TEXT NOT NULL,
    conditions TEXT NOT NULL
);

CREATE TABLE candidates (
    id INTEGER PRIMARY KEY,
    race INTEGER NOT NULL REFERENCES races,
    path TEXT NOT NULL,
    variant TEXT,
    fusion TEXT,
    device TEXT,
    device_kind TEXT,
    driver TEXT,
    status TEXT NOT NULL,
    reason TEXT,
    selected INTEGER NOT NULL,
    max_error REAL,
    warmups INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    min_ns REAL,
    median_ns REAL,
    mean_ns REAL,
    stddev_ns REAL,
    p95_ns REAL,
    transfer_ns REAL
);
CREATE INDEX candidates_of_race ON candidates (race);

CREATE TABLE timings (
    candidate INTEGER NOT NULL REFERENCES candidates,
    sample INTEGER NOT NULL,
    host_ns INTEGER NOT NULL,
    gpu_ns INTEGER,
    joules REAL,
    flagged INTEGER NOT NULL,
    shader_mhz REAL,
    celsius REAL,
    watts REAL,
    PRIMARY KEY (candidate, sample)
) WITHOUT ROWID;

CREATE TABLE fingerprints (
    id INTEGER PRIMARY KEY,
    devices TEXT NOT NULL,
    drivers TEXT NOT NULL,
    kernels TEXT NOT NULL,
    UNIQUE (devices, drivers, kernels)
);

-- `question` names the host, the kind of work, the paths and the objective. `sizes` and `ranking` are JSON.
CREATE TABLE decisions (
    race INTEGER PRIMARY KEY REFERENCES races,
    question TEXT NOT NULL,
    sizes TEXT NOT NULL,
    fingerprint INTEGER NOT NULL REFERENCES fingerprints,
    lifetime_s REAL,
    race_s REAL NOT NULL,
    drifted INTEGER NOT NULL DEFAULT 0,
    ranking TEXT NOT NULL,
    UNIQUE (question, fingerprint, sizes)
);

-- The program's runs on a remembered choice, by which it notices drift.
CREATE TABLE live_runs (
    decision INTEGER NOT NULL REFERENCES decisions ON DELETE CASCADE,
    sizes TEXT NOT NULL,
    host_ns REAL NOT NULL
);
CREATE INDEX live_runs_of_decision ON live_runs (decision, sizes);

CREATE TABLE blames (
    suspect TEXT PRIMARY KEY,
    unix_time REAL NOT NULL,
    cause TEXT NOT NULL
);

-- `subject` names the host, the device, the path, its driver, the shaders, the kind of work, and what
-- `best` is: a tuned configuration, the winner among the path's variants, or its faster form.
CREATE TABLE preferences (
    subject TEXT NOT NULL,
    sizes TEXT NOT NULL,
    best TEXT NOT NULL,
    PRIMARY KEY (subject, sizes)
);

-- Each kernel that a search has tried. `search` is the subject, the sizes and the objective.
CREATE TABLE tuning_trials (
    search TEXT NOT NULL,
    kernel TEXT NOT NULL,
    unix_time REAL NOT NULL,
    costs TEXT NOT NULL,
    complaint TEXT,
    PRIMARY KEY (search, kernel)
);

CREATE VIEW samples AS
SELECT run_id, label, host, device, device_kind, driver, op, shape, dtype, path, variant, fusion,
       sample, host_ns, gpu_ns, transfer_ns, flops, bytes, joules, flagged,
       settings, inputs, conditions, shader_mhz, celsius, watts
FROM timings
JOIN candidates ON candidates.id = timings.candidate
JOIN races ON races.id = candidates.race;

CREATE VIEW summaries AS
SELECT run_id, label, host, device, device_kind, driver, op, shape, dtype, path, variant, fusion,
       status, candidates.reason AS reason, selected, max_error, warmups, samples,
       min_ns, median_ns, mean_ns, stddev_ns, p95_ns, transfer_ns, flops, bytes,
       settings, inputs, conditions, races.reason AS probed, unix_time
FROM candidates
JOIN races ON races.id = candidates.race;
