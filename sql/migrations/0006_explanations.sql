-- The findings, columns and map of one content check, as JSON, under the result that holds its differences.
CREATE TABLE explanations (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    content   TEXT NOT NULL
) STRICT;
CREATE INDEX explanations_by_result ON explanations (result_id);

-- The result's differences are the rows of its query. Only then does an alert quote their values.
ALTER TABLE results ADD COLUMN lists_query_rows INTEGER NOT NULL DEFAULT 0;

-- The last run that compared each saved pair under the pair's options.
CREATE TABLE pair_runs (
    pair        TEXT PRIMARY KEY,
    -- The sides and options that the pair had, as JSON. The run says nothing of any others.
    definition  TEXT NOT NULL,
    run_id      INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    status      TEXT NOT NULL,
    differences INTEGER,
    summary     TEXT
) STRICT;
CREATE INDEX pair_runs_by_run ON pair_runs (run_id);

CREATE INDEX notifications_by_channel ON notifications (channel);
CREATE INDEX notifications_by_alert ON notifications (alert, channel);
