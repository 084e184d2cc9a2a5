-- From format 3 to format 4. schema.sql explains the tables.

ALTER TABLE things ADD COLUMN points BLOB NOT NULL DEFAULT x'';
ALTER TABLE things ADD COLUMN looks INTEGER NOT NULL DEFAULT 1;
ALTER TABLE things ADD COLUMN objectness REAL;
ALTER TABLE things ADD COLUMN missed_by INTEGER;
ALTER TABLE things ADD COLUMN missed_time REAL NOT NULL DEFAULT 0;

CREATE TABLE scans (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    time REAL NOT NULL,
    last_write INTEGER NOT NULL,
    pose TEXT NOT NULL,
    turn REAL NOT NULL,
    ranges BLOB NOT NULL
);
CREATE INDEX scans_in_order ON scans (stream, time);

CREATE TABLE experiences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    task TEXT NOT NULL,
    plan TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    key BLOB NOT NULL,
    demonstration BLOB NOT NULL
);
CREATE INDEX experiences_by_stream ON experiences (stream);

CREATE TABLE sounds (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    loudness REAL NOT NULL,
    key BLOB NOT NULL
);
CREATE INDEX sounds_in_order ON sounds (stream, start_time);

CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    stream INTEGER REFERENCES streams ON DELETE CASCADE,
    start_time REAL,
    end_time REAL,
    taken_from REAL NOT NULL,
    taken_until REAL NOT NULL,
    is_wrong INTEGER NOT NULL,
    count INTEGER NOT NULL,
    keys BLOB NOT NULL,
    jpegs TEXT NOT NULL
);
