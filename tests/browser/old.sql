-- The source of results.test.js, on SQLite. new.sql is its copy.
CREATE TABLE readings (id INTEGER PRIMARY KEY, weight INTEGER, label TEXT);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10500)
INSERT INTO readings SELECT n, n, 'ok' FROM numbers;

CREATE TABLE notes (id INTEGER PRIMARY KEY, author TEXT, title TEXT, body TEXT);
CREATE INDEX notes_by_author ON notes (author);
INSERT INTO notes VALUES
  (1, 'ada', 'first', 'short'),
  (2, 'bo', 'second', 'short'),
  (3, 'cy', 'third', 'Start ' || printf('%.490c', 'x') || ' end'),
  (4, 'di', 'it''s lost', NULL);

-- An empty shard of the notes.
CREATE VIEW drafts AS SELECT * FROM notes WHERE 0;

-- It has no key.
CREATE TABLE payments (reference TEXT, country TEXT, cents INTEGER);
INSERT INTO payments SELECT 'P' || id, iif(id % 10 = 0, 'FR', 'DE'), 500 + id % 7 FROM readings WHERE id <= 400;

CREATE TABLE totals (id INTEGER PRIMARY KEY, amount INTEGER);
INSERT INTO totals VALUES (1, 999000), (2, 1000);

CREATE TABLE countries (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO countries VALUES (1, 'France'), (2, 'Germany');
