-- What the rows behind the watermark were checked under: the SHA-256 of the sides, filters and
-- rules of each call, with spaces between. NULL until the first run after this migration.
ALTER TABLE watermarks ADD COLUMN scopes TEXT;
