-- Format 1. Never edit this file once it is released: add a migration.

CREATE TABLE hosts (
    host_id TEXT PRIMARY KEY,
    host TEXT NOT NULL UNIQUE
);

CREATE TABLE races (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    label TEXT,
    host_id TEXT NOT NULL REFERENCES hosts,
    unix_time REAL NOT NULL,
    op TEXT NOT NULL,
    shape TEXT NOT NULL,
    settings TEXT NOT NULL,
    inputs TEXT NOT NULL,
    dtype TEXT NOT NULL,
    flops INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    workload TEXT NOT NULL,
    conditions TEXT NOT NULL,
    probed TEXT NOT NULL
);
CREATE INDEX races_of_run ON races (run_id, unix_time);
CREATE INDEX races_of_workload ON races (workload);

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

-- Each kernel that a search has tried. `search` is the subject, the sizes and the objective, by which
-- a search resumes. An imported trial has none. `kernel` and `costs` are JSON.
CREATE TABLE tuning_trials (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    label TEXT,
    host_id TEXT NOT NULL REFERENCES hosts,
    unix_time REAL NOT NULL,
    op TEXT NOT NULL,
    shape TEXT NOT NULL,
    settings TEXT NOT NULL,
    inputs TEXT NOT NULL,
    dtype TEXT NOT NULL,
    flops INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    workload TEXT NOT NULL,
    device TEXT NOT NULL,
    device_kind TEXT NOT NULL,
    driver TEXT NOT NULL,
    path TEXT NOT NULL,
    objective TEXT NOT NULL,
    kernel TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    costs TEXT NOT NULL,
    median_cost REAL,
    search TEXT
);
CREATE INDEX trials_of_search ON tuning_trials (search);
CREATE INDEX trials_of_run ON tuning_trials (run_id, unix_time);

CREATE TABLE overhead_rows (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    label TEXT,
    host_id TEXT NOT NULL REFERENCES hosts,
    unix_time REAL NOT NULL,
    device TEXT NOT NULL,
    device_kind TEXT NOT NULL,
    driver TEXT NOT NULL,
    path TEXT NOT NULL,
    cold_start_ns REAL,
    submit_ns REAL,
    resubmit_ns REAL,
    dispatch_ns REAL,
    ioctls_per_submit REAL,
    rss_bytes INTEGER
);

CREATE TABLE peak_rows (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    label TEXT,
    host_id TEXT NOT NULL REFERENCES hosts,
    unix_time REAL NOT NULL,
    device TEXT NOT NULL,
    device_kind TEXT NOT NULL,
    driver TEXT NOT NULL,
    path TEXT NOT NULL,
    launch_ns REAL,
    gb_per_s REAL,
    gflops REAL
);

CREATE VIEW samples AS
SELECT run_id, label, host, device, device_kind, driver, op, shape, dtype, path, variant, fusion,
       sample, host_ns, gpu_ns, transfer_ns, flops, bytes, joules, flagged,
       settings, inputs, conditions, shader_mhz, celsius, watts, workload, host_id, unix_time
FROM timings
JOIN candidates ON candidates.id = timings.candidate
JOIN races ON races.id = candidates.race
JOIN hosts USING (host_id);

CREATE VIEW summaries AS
SELECT run_id, label, host, device, device_kind, driver, op, shape, dtype, path, variant, fusion,
       status, reason, selected, max_error, warmups, samples,
       min_ns, median_ns, mean_ns, stddev_ns, p95_ns, transfer_ns, flops, bytes,
       settings, inputs, conditions, probed, workload, host_id, unix_time
FROM candidates
JOIN races ON races.id = candidates.race
JOIN hosts USING (host_id);

CREATE VIEW tuning AS
SELECT run_id, label, host, device, device_kind, driver, op, shape, dtype, path,
       json_extract(kernel, '$.name') AS variant, json_extract(kernel, '$.family') AS family,
       json_extract(kernel, '$.values') AS variant_values,
       status, reason, objective, json_array_length(costs) AS samples, median_cost,
       flops, bytes, settings, inputs, workload, host_id, unix_time
FROM tuning_trials JOIN hosts USING (host_id);

CREATE VIEW overheads AS
SELECT run_id, label, host, unix_time, device, device_kind, driver, path,
       cold_start_ns, submit_ns, resubmit_ns, dispatch_ns, ioctls_per_submit, rss_bytes, host_id
FROM overhead_rows JOIN hosts USING (host_id);

CREATE VIEW peaks AS
SELECT run_id, label, host, unix_time, device, device_kind, driver, path,
       launch_ns, gb_per_s, gflops, host_id
FROM peak_rows JOIN hosts USING (host_id);
