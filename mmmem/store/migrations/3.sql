-- From format 2 to format 3. schema.sql explains the tables.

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

-- Earlier formats stored the defaults of search, which suited one video. Values that a user chose stay.
UPDATE meta SET value = json_set(value, '$.recall.min_text_similarity', NULL)
WHERE name = 'settings' AND value ->> '$.recall.min_text_similarity' = 0.08;
UPDATE meta SET value = json_set(value, '$.recall.sure_similarity', NULL)
WHERE name = 'settings' AND value ->> '$.recall.sure_similarity' = 0.11;
UPDATE meta SET value = json_set(value, '$.recall.min_lead', NULL)
WHERE name = 'settings' AND value ->> '$.recall.min_lead' = 0.065;
UPDATE meta SET value = json_set(value, '$.recall.caption_weight', 0.01)
WHERE name = 'settings' AND value ->> '$.recall.caption_weight' = 0.05;

-- So it is with the defaults of visits.
UPDATE meta SET value = json_set(value, '$.visits.min_score', NULL)
WHERE name = 'settings' AND value ->> '$.visits.min_score' = 0.075;
UPDATE meta SET value = json_set(value, '$.visits.min_score_at_rest', NULL)
WHERE name = 'settings' AND value ->> '$.visits.min_score_at_rest' = 0.04;
UPDATE meta SET value = json_set(value, '$.visits.rise', NULL)
WHERE name = 'settings' AND value ->> '$.visits.rise' = 0.02;
UPDATE meta SET value = json_set(value, '$.visits.slack', NULL)
WHERE name = 'settings' AND value ->> '$.visits.slack' = 0.02;
UPDATE meta SET value = json_set(value, '$.visits.rival_margin', NULL)
WHERE name = 'settings' AND value ->> '$.visits.rival_margin' = 0.015;
