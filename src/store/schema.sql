-- JSON columns hold the serde form of the types in `record`, `suite` and `transcript`.

-- Runs of an unchanged suite share one snapshot.
CREATE TABLE snapshots (
    digest TEXT PRIMARY KEY,
    suite TEXT NOT NULL
);

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    origin TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    snapshot TEXT NOT NULL REFERENCES snapshots,
    header TEXT NOT NULL
);
CREATE INDEX runs_by_project ON runs (project, seq);
CREATE INDEX runs_by_suite ON runs (project, suite, seq);
CREATE INDEX runs_by_snapshot ON runs (snapshot);

-- Finished conversations, without their transcripts.
CREATE TABLE conversations (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    scenario_id TEXT NOT NULL,
    repeat INTEGER NOT NULL,
    status TEXT NOT NULL,
    score REAL,
    result TEXT NOT NULL,
    PRIMARY KEY (run, scenario_id, repeat)
);

-- Written as each turn finishes. The last turn of a conversation that has ended says why.
CREATE TABLE turns (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    scenario_id TEXT NOT NULL,
    repeat INTEGER NOT NULL,
    position INTEGER NOT NULL,
    ending TEXT,
    turn TEXT NOT NULL,
    PRIMARY KEY (run, scenario_id, repeat, position)
);

CREATE TABLE agents (
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    version TEXT NOT NULL,
    first_run_ms INTEGER NOT NULL,
    agent TEXT NOT NULL,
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
    body TEXT NOT NULL
);
CREATE INDEX replies_by_expiry ON replies (expires_ms);

-- The replays that settled a comparison. The old run may be a file, which is not in `runs`.
CREATE TABLE settlements (
    new_run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    old_id TEXT NOT NULL,
    settlement TEXT NOT NULL,
    PRIMARY KEY (new_run, old_id)
);
