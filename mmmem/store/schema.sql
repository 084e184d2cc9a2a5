-- Format 4. docs/storage.md explains it. Times are seconds from a stream's first frame.

CREATE TABLE meta (
    name TEXT PRIMARY KEY,
    value NOT NULL
);

CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    path TEXT,
    fingerprint TEXT UNIQUE,
    started_at TEXT,
    world TEXT,
    first_time REAL NOT NULL,
    last_time REAL NOT NULL,
    end_time REAL NOT NULL,
    frames_seen INTEGER NOT NULL,
    frames_encoded INTEGER NOT NULL,
    complete INTEGER NOT NULL,
    last_write INTEGER NOT NULL,
    file_bytes INTEGER,
    stated_seconds REAL,
    camera TEXT,
    file_modified INTEGER,
    packets TEXT,
    dated_by_user INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX streams_by_path ON streams (path);
CREATE INDEX streams_by_write ON streams (last_write);
CREATE INDEX streams_by_packets ON streams (packets, started_at);
CREATE INDEX open_streams ON streams (id) WHERE NOT complete AND frames_seen;

-- The streams that a limit has evicted from. `restorable` once that limit was raised or lifted.
CREATE TABLE thinned (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    restorable INTEGER NOT NULL
);

-- The files that a limit has evicted entirely, so that the next ingest does not read them again.
CREATE TABLE evicted (
    fingerprint INTEGER PRIMARY KEY
);

-- If an ended stream has no state, it is rebuilt from the keyframes when it is read.
CREATE TABLE stream_states (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    tensors BLOB NOT NULL
);

-- Kept apart so that the state keeps its size, and only its changed pages are written.
CREATE TABLE newest_pictures (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);

CREATE TABLE gaps (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    cause TEXT NOT NULL
);
CREATE INDEX gaps_by_stream ON gaps (stream);

CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    event INTEGER NOT NULL,
    time REAL NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    uses INTEGER NOT NULL,
    pose TEXT,
    boxes TEXT,
    key BLOB NOT NULL,
    crop_keys BLOB NOT NULL
);
CREATE INDEX keyframes_in_order ON keyframes (stream, time);
CREATE INDEX keyframes_by_event ON keyframes (stream, event);

-- Kept apart from the embeddings, so that loading those reads no images.
CREATE TABLE pictures (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    level INTEGER NOT NULL,
    jpeg BLOB NOT NULL
);

CREATE VIEW events AS
SELECT stream, event, min(start_time) AS time, max(end_time) AS end_time
FROM keyframes GROUP BY stream, event;

-- Only a caption has an event.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    event INTEGER,
    time REAL NOT NULL,
    end_time REAL NOT NULL,
    origin TEXT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    language TEXT,
    jpeg BLOB
);
CREATE INDEX texts_by_origin ON texts (stream, origin, time);
CREATE UNIQUE INDEX one_caption_per_event ON texts (stream, event) WHERE origin = 'caption';

-- Embeddings are kept apart from the texts, since a row that merely shrinks frees no page.
CREATE TABLE text_keys (
    id INTEGER PRIMARY KEY REFERENCES texts ON DELETE CASCADE,
    key BLOB NOT NULL
);

CREATE VIRTUAL TABLE words USING fts5 (
    text, content = texts, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER text_added AFTER INSERT ON texts BEGIN
    INSERT INTO words (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER text_removed AFTER DELETE ON texts BEGIN
    INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text);
END;

-- A stream's line and its chapters' titles. `basis` is the state of the stream that they are from.
CREATE TABLE summaries (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    basis TEXT NOT NULL,
    author TEXT,
    line TEXT NOT NULL,
    headings TEXT NOT NULL
);
CREATE TRIGGER summary_outdated AFTER DELETE ON texts BEGIN
    DELETE FROM summaries WHERE stream = old.stream;
END;
CREATE TRIGGER summary_incomplete AFTER INSERT ON texts BEGIN
    UPDATE summaries SET basis = '' WHERE stream = new.stream;
END;

-- What became of each file of a served folder, and of each upload. `key` is a digest of the path,
-- or the name of the upload's folder. A removed file keeps no more than what keeps it out.
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    is_upload INTEGER NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    subtitles TEXT NOT NULL,
    content TEXT NOT NULL,
    state TEXT NOT NULL,
    detail TEXT NOT NULL,
    stream INTEGER REFERENCES streams ON DELETE SET NULL
);
CREATE INDEX files_by_stream ON files (stream);
CREATE INDEX files_by_content ON files (content);

CREATE TABLE alert_clips (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    time REAL NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    mp4 BLOB NOT NULL
);

CREATE TABLE passes (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    name TEXT NOT NULL,
    how TEXT NOT NULL,
    position REAL NOT NULL,
    PRIMARY KEY (stream, name)
) WITHOUT ROWID;

-- The fingerprints that a stream's file had before it grew or was retagged.
CREATE TABLE earlier_fingerprints (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (stream, fingerprint)
) WITHOUT ROWID;
CREATE INDEX streams_by_earlier_fingerprint ON earlier_fingerprints (fingerprint);

CREATE TABLE marks (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    kind TEXT NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL
);
CREATE INDEX marks_by_stream ON marks (stream);

-- The files of the index. `streams` lists, as JSON, the streams whose embeddings a file holds.
CREATE TABLE segments (
    kind TEXT NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    size INTEGER NOT NULL,
    streams TEXT NOT NULL
);

-- One row for each track. An object has the id of one of its tracks.
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    object INTEGER,
    label TEXT NOT NULL,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    looks INTEGER NOT NULL,
    last_box TEXT NOT NULL,
    time REAL NOT NULL,
    box TEXT NOT NULL,
    score REAL NOT NULL,
    key BLOB NOT NULL
);
CREATE INDEX sightings_by_stream ON sightings (stream);

CREATE VIEW objects AS
SELECT object AS id, label, count(*) AS sightings FROM sightings
WHERE object IS NOT NULL GROUP BY object;

-- Both belong to a world. They count towards the budget of `stream`, the last to see them.
CREATE TABLE things (
    id INTEGER PRIMARY KEY,
    world TEXT NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    z REAL NOT NULL,
    size REAL NOT NULL,
    is_furniture INTEGER NOT NULL,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    last_write INTEGER NOT NULL,
    first_time REAL NOT NULL,
    time REAL NOT NULL,
    sightings INTEGER NOT NULL,
    misses INTEGER NOT NULL,
    clarity REAL NOT NULL,
    crop_time REAL NOT NULL,
    seen_from TEXT NOT NULL,
    key BLOB NOT NULL,
    jpeg BLOB NOT NULL,
    points BLOB NOT NULL DEFAULT x'',
    looks INTEGER NOT NULL DEFAULT 1,
    objectness REAL,
    missed_by INTEGER,
    missed_time REAL NOT NULL DEFAULT 0
);
CREATE INDEX things_by_place ON things (world, x);
CREATE INDEX things_by_stream ON things (stream);

CREATE TABLE map_tiles (
    world TEXT NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    last_write INTEGER NOT NULL,
    cells BLOB NOT NULL,
    PRIMARY KEY (world, x, y)
);
CREATE INDEX map_tiles_by_stream ON map_tiles (stream);

-- What a frame added to the map. They are kept so that corrected poses can draw it again.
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

-- A task that was tried during a time range. `key` is the sentence embedding of `task`.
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

-- A second of audio that is not silent, or a steady run of them.
CREATE TABLE sounds (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    loudness REAL NOT NULL,
    key BLOB NOT NULL
);
CREATE INDEX sounds_in_order ON sounds (stream, start_time);

-- The examples of taught names. `keys` holds `count` embeddings, and `jpegs` is JSON of base64.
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

-- An archived slot is in no tier, and is read only when it is retrieved.
CREATE TABLE latent_slots (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    archived INTEGER NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    tensors BLOB NOT NULL
);
CREATE INDEX latent_slots_by_stream ON latent_slots (stream, archived);

CREATE TABLE latent_tiers (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    name TEXT NOT NULL,
    slots TEXT NOT NULL,
    PRIMARY KEY (stream, name)
);
