-- JSON is the serde form of the types in `record`, `suite` and `transcript`. Every BLOB but a digest is compressed.

-- JSON texts, each stored once. A blob has a gap for each of its parts.
CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    data BLOB NOT NULL
);

CREATE TABLE parts (
    whole INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    part INTEGER NOT NULL,
    PRIMARY KEY (whole, position)
) WITHOUT ROWID;

-- `agent` and `snapshot` are blobs.
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    origin TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    snapshot INTEGER NOT NULL,
    header BLOB NOT NULL
);
CREATE INDEX runs_by_project ON runs (project, seq);
CREATE INDEX runs_by_suite ON runs (project, suite, seq);

-- Finished conversations. `transcript` is a blob, or null when nothing was said. Here and in `turns`, `run` is no
-- foreign key, so that a full disk can be pruned a few rows at a time.
CREATE TABLE conversations (
    run INTEGER NOT NULL,
    scenario_id TEXT NOT NULL,
    repeat INTEGER NOT NULL,
    status TEXT NOT NULL,
    score REAL,
    transcript INTEGER,
    result BLOB NOT NULL,
    PRIMARY KEY (run, scenario_id, repeat)
);

-- The turns that each of a run's latest commits held, as lines of JSON. They move to `turns` when they are needed.
CREATE TABLE journal (
    run INTEGER NOT NULL,
    number INTEGER NOT NULL,
    lines BLOB NOT NULL,
    PRIMARY KEY (run, number)
);

-- The turns of unfinished conversations. The last turn of one that has ended says why.
CREATE TABLE turns (
    run INTEGER NOT NULL,
    scenario_id TEXT NOT NULL,
    repeat INTEGER NOT NULL,
    position INTEGER NOT NULL,
    ending TEXT,
    turn TEXT NOT NULL,
    PRIMARY KEY (run, scenario_id, repeat, position)
);

-- `agent` is a blob.
CREATE TABLE agents (
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    version TEXT NOT NULL,
    first_run_ms INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    PRIMARY KEY (project, suite, version)
);

CREATE TABLE baselines (
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (project, suite)
);

-- The programs and URLs that the user has allowed the suites of a folder to use.
CREATE TABLE trusted (
    folder TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (folder, target)
);

-- The API's responses to requests with an Idempotency-Key. `key` and `request` are digests.
CREATE TABLE replies (
    key TEXT PRIMARY KEY,
    expires_ms INTEGER NOT NULL,
    request TEXT NOT NULL,
    status INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX replies_by_expiry ON replies (expires_ms);

-- The replays that settled a comparison. The old run may be a file, which is not in `runs`.
CREATE TABLE settlements (
    new_run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    old_id TEXT NOT NULL,
    settlement TEXT NOT NULL,
    PRIMARY KEY (new_run, old_id)
);

-- What the latest `cover` or `fix` of a suite has found. `kind` is the command.
CREATE TABLE findings (
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    kind TEXT NOT NULL,
    findings BLOB NOT NULL,
    PRIMARY KEY (project, suite, kind)
);
