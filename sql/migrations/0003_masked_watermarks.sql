-- The watermark is a value of a masked column, so concord.watermarks does not show it.
ALTER TABLE watermarks ADD COLUMN is_masked INTEGER NOT NULL DEFAULT 0;
