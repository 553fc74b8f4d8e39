-- A table with every common type, and a twin of it in which one value of each column differs.
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('sad', 'ok', 'very happy');

-- For each column: its type, two awkward values, a plain value that every tool can keep, and the
-- smallest change to that.
CREATE TABLE samples (name text, type text, first text, second text, plain text, changed text, place serial);
INSERT INTO samples VALUES
  ('flag', 'boolean', 'true', 'false', 'true', 'false'),
  ('small', 'smallint', '-32768', '7', '1', '2'),
  ('big', 'bigint', '9007199254740993', '-1', '4294967296', '4294967297'),
  ('price', 'numeric(12,2)', '1234.50', '-0.01', '10.10', '10.11'),
  ('exact', 'numeric', '0.000000001', '12345678901234567891', '1.5', '1.500000001'),
  ('single', 'real', '0.1', '-3.5e20', '1.5', '1.5000001'),
  ('wide', 'double precision', '0.1', '1e-300', '0.3', '0.30000000000000004'),
  ('code', 'char(4)', 'ab', 'abcd', 'a', ' a'),
  ('name', 'varchar(20)', 'Zoë', 'NA', 'Ada', 'Ada '),
  ('note', 'text', E'a "b",\tc\\d\nline', '', 'é', U&'e\0301'),
  ('mood', 'mood', 'sad', 'very happy', 'ok', 'sad'),
  ('bytes', 'bytea', '\x00ff5c', '\x', '\x00ff', '\x00ff00'),
  ('day', 'date', '2024-02-29', '0001-01-01', '2030-01-02', '2030-02-01'),
  ('clock', 'time', '23:59:59.999999', '00:00:00', '12:00:00', '12:00:00.000001'),
  ('zoned_clock', 'timetz', '10:00:00+05:30', '23:00:00-08', '12:00:00+00', '12:00:00.000001+00'),
  ('wall', 'timestamp', '2024-02-29 01:02:03.000004', '1969-12-31 23:59:59.5', '2030-01-01', '2030-01-01 00:00:00.000001'),
  ('instant', 'timestamptz', '2024-10-27 02:30:00+02', '1970-01-01 00:00:00+00', '2030-01-01 00:00+00', '2030-01-01 00:00+01'),
  ('span', 'interval', '1 year 2 mons 3 days 04:05:06.789', '26:30:00.000001', '1 day 02:30', '1 day 02:30:00.001'),
  ('uid', 'uuid', '0a1b2c3d-0000-4000-8000-00000000beef', 'ffffffff-ffff-ffff-ffff-ffffffffffff', '00000000-0000-0000-0000-000000000001', '00000000-0000-0000-0000-000000000002'),
  ('doc', 'json', '{"b": [1, 2.50], "a": "é"}', '[]', '{"a": 1}', '{"a": "1"}'),
  ('docb', 'jsonb', '{"k": {"n": null}}', '{}', '{"a": null}', '{}'),
  ('address', 'inet', '10.0.0.1', '2001:db8::/32', '10.0.0.1', '10.0.0.1/8'),
  ('period', 'daterange', '[2024-01-01,2024-02-01)', 'empty', '[2030-01-01,)', '[2030-01-02,)'),
  ('ints', 'int[]', '{1,NULL,3}', '{}', '{1,2}', '{2,1}'),
  ('grid', 'int[][]', '{{1,2},{3,4}}', '{}', '{{1,2}}', '{{1},{2}}'),
  ('texts', 'text[]', '{a,"b,c","NULL",NULL,"","it''s \"x\" \\"}', '{}', '{"NULL"}', '{NULL}'),
  ('prices', 'numeric(9,2)[]', '{1.50,-2}', '{}', '{1.50}', '{1.51}'),
  ('floats', 'float8[]', '{0.1,1e300}', '{}', '{0.3}', '{0.30000000000000004}'),
  ('days', 'date[]', '{2024-01-01}', '{}', '{2030-01-01}', '{2030-01-01,2030-01-01}'),
  ('instants', 'timestamptz[]', '{"2024-01-01 10:00:00.5+01"}', '{}', '{"2030-01-01 00:00+00"}', '{"2030-01-01 00:00:00.000001+00"}'),
  ('uids', 'uuid[]', '{0a1b2c3d-0000-4000-8000-00000000beef}', '{}', '{00000000-0000-0000-0000-000000000001}', '{}'),
  ('tags', 'hstore', 'a=>1,"b c"=>NULL', '', 'a=>1,"b c"=>2', 'a=>1.0,"b c"=>2'),
  ('spot', 'point', '(1.5,2)', '(-0.1,1e20)', '(1,2)', '(2,1)');

-- Rows 1 and 2 are awkward, and row 3 is NULL. Row 100 + n is plain, but for the twin's column n.
DO $$
DECLARE
  made text;
BEGIN
  FOREACH made IN ARRAY ARRAY['original', 'twin'] LOOP
    EXECUTE (
      SELECT format('CREATE TABLE %I AS SELECT id, %s FROM (VALUES (1), (2), (3) UNION ALL SELECT 100 + place FROM samples) ids(id)',
        made, string_agg(format('(CASE id WHEN 1 THEN %L WHEN 2 THEN %L WHEN 3 THEN NULL WHEN %s THEN %L ELSE %L END)::%s AS %I',
          first, second, 100 + place, CASE made WHEN 'twin' THEN changed ELSE plain END, plain, type, name), ', ' ORDER BY place))
      FROM samples);
    EXECUTE format('ALTER TABLE %I ADD PRIMARY KEY (id)', made);
  END LOOP;
END $$;
