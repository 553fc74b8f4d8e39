-- What the rows behind the watermark were checked under: the SHA-256 of the sides, filters and
-- rules of each call, with spaces between. NULL until the first run after this migration.
ALTER TABLE watermarks ADD COLUMN scopes TEXT;

-- Where each side of a result is: `host:port/database`, with commas between those of shards.
ALTER TABLE results ADD COLUMN source_location TEXT;
ALTER TABLE results ADD COLUMN target_location TEXT;

-- The whole of a missing or extra row as JSON, which binds a sign-off to its values.
ALTER TABLE differences ADD COLUMN row_values TEXT;
