-- From format 1 to format 2. schema.sql explains the tables.

ALTER TABLE streams ADD COLUMN camera TEXT;
ALTER TABLE streams ADD COLUMN file_modified INTEGER;
ALTER TABLE streams ADD COLUMN packets TEXT;
ALTER TABLE streams ADD COLUMN dated_by_user INTEGER NOT NULL DEFAULT 0;

CREATE INDEX streams_by_write ON streams (last_write);
CREATE INDEX streams_by_packets ON streams (packets, started_at);
CREATE INDEX open_streams ON streams (id) WHERE NOT complete AND frames_seen;

CREATE TABLE thinned (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    restorable INTEGER NOT NULL
);

CREATE TABLE evicted (
    fingerprint INTEGER PRIMARY KEY
);

CREATE INDEX gaps_by_stream ON gaps (stream);
CREATE INDEX marks_by_stream ON marks (stream);
CREATE INDEX sightings_by_stream ON sightings (stream);
CREATE INDEX things_by_stream ON things (stream);
CREATE INDEX map_tiles_by_stream ON map_tiles (stream);

CREATE TABLE earlier_fingerprints (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (stream, fingerprint)
) WITHOUT ROWID;
CREATE INDEX streams_by_earlier_fingerprint ON earlier_fingerprints (fingerprint);
INSERT INTO earlier_fingerprints SELECT stream, substr(name, 5) FROM passes WHERE name GLOB 'was *';
DELETE FROM passes WHERE name GLOB 'was *';

-- In format 1, `watch` and `serve` stored their default limit as a budget for the whole memory.
UPDATE meta
SET value = json_set(value, '$.storage.budget', NULL, '$.storage.live_budget', 250000000)
WHERE name = 'settings' AND value ->> '$.storage.budget' = 250000000
    AND value ->> '$.name' IN ('live', 'robot');

INSERT INTO thinned
SELECT id, (SELECT coalesce(value ->> '$.storage.budget', value ->> '$.storage.max_keyframes')
            FROM meta WHERE name = 'settings') IS NULL
FROM streams
WHERE EXISTS (SELECT 1 FROM keyframes JOIN pictures ON keyframe = keyframes.id
              WHERE stream = streams.id AND level)
    OR (frames_encoded > (SELECT count(*) FROM keyframes WHERE stream = streams.id)
        AND NOT EXISTS (SELECT 1 FROM marks WHERE stream = streams.id AND kind = 'forgotten'));
