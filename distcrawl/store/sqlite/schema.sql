-- Times are seconds since 1970. Tables are clustered by bucket, and queues by host and order,
-- so that a call touches few pages.

CREATE TABLE IF NOT EXISTS crawl (
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    buckets INTEGER NOT NULL,
    seed_chunks INTEGER NOT NULL,
    definition BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS seeds (position INTEGER PRIMARY KEY, chunk BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS messages (position INTEGER PRIMARY KEY, message BLOB NOT NULL);

CREATE TABLE IF NOT EXISTS members (
    node TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    weight REAL NOT NULL,
    expires REAL NOT NULL,
    busy INTEGER NOT NULL,
    status BLOB  -- NULL until the first heartbeat.
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS moves (
    bucket INTEGER PRIMARY KEY,
    node TEXT NOT NULL REFERENCES members ON DELETE CASCADE
);
-- Hints: the nodes' inboxes.
CREATE TABLE IF NOT EXISTS letters (
    position INTEGER PRIMARY KEY,
    node TEXT NOT NULL REFERENCES members ON DELETE CASCADE,
    letter BLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS buckets (
    bucket INTEGER PRIMARY KEY,
    owner TEXT,  -- A token; '' when released; NULL if never owned.
    added INTEGER NOT NULL DEFAULT 0,
    settled INTEGER NOT NULL DEFAULT 0,
    pages INTEGER NOT NULL DEFAULT 0,
    duplicates INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS seen (
    bucket INTEGER,
    fingerprint BLOB,
    depth INTEGER NOT NULL,
    PRIMARY KEY (bucket, fingerprint)
) WITHOUT ROWID;
-- One row for each host with waiting entries.
CREATE TABLE IF NOT EXISTS queues (
    bucket INTEGER,
    host TEXT,
    length INTEGER NOT NULL,
    next_sequence INTEGER NOT NULL,
    PRIMARY KEY (bucket, host)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS waiting (
    bucket INTEGER,
    host TEXT,
    rank INTEGER,  -- The priority, negated.
    sequence INTEGER,
    fingerprint BLOB NOT NULL,
    depth INTEGER NOT NULL,
    payload BLOB NOT NULL,
    again INTEGER NOT NULL,
    PRIMARY KEY (bucket, host, rank, sequence)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS leased (
    bucket INTEGER,
    host TEXT NOT NULL,
    fingerprint BLOB,
    depth INTEGER,
    priority INTEGER NOT NULL,
    payload BLOB NOT NULL,
    again INTEGER NOT NULL,
    PRIMARY KEY (bucket, fingerprint, depth)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS failures (
    bucket INTEGER,
    host TEXT NOT NULL,
    fingerprint BLOB,
    depth INTEGER,
    priority INTEGER NOT NULL,
    payload BLOB NOT NULL,
    again INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (bucket, fingerprint, depth)
) WITHOUT ROWID;
-- Host state.
CREATE TABLE IF NOT EXISTS notes (
    bucket INTEGER,
    name TEXT,
    note BLOB NOT NULL,
    PRIMARY KEY (bucket, name)
);

CREATE TABLE IF NOT EXISTS addresses (
    address TEXT PRIMARY KEY,
    ticket TEXT NOT NULL,
    since REAL NOT NULL,
    span REAL NOT NULL
) WITHOUT ROWID;
-- Leases that have reserved a page of the quota.
CREATE TABLE IF NOT EXISTS permits (lease_id BLOB PRIMARY KEY) WITHOUT ROWID;

-- The index: kept pages, the list of pages for each LSH key, and dropped duplicates.
CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS anchors (anchor BLOB PRIMARY KEY, keys BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (
    key BLOB,
    fingerprint BLOB,
    host TEXT NOT NULL,
    depth INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    payload BLOB NOT NULL,
    again INTEGER NOT NULL,
    PRIMARY KEY (key, fingerprint)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS pins (node TEXT PRIMARY KEY, content BLOB NOT NULL);
