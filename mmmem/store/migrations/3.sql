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
