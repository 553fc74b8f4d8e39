-- Turns the tables of old.sql into a faulty copy of them.

-- One column differs in every row, and another only in the last 11.
UPDATE readings SET weight = weight + 1, label = iif(id > 10489, 'late', label);

DROP INDEX notes_by_author;
UPDATE notes SET author = 'ADA' WHERE id = 1;
UPDATE notes SET title = 'SECOND' WHERE id = 2;
UPDATE notes SET body = replace(body, 'Start', 'Begin') WHERE id = 3;
DELETE FROM notes WHERE id = 4;

UPDATE payments SET cents = cents + 25 WHERE country = 'FR';

UPDATE totals SET amount = 1050 WHERE id = 2;
