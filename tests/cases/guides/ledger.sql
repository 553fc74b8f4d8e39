-- The books of docs/guides/ledger.md. statement.csv is the bank's side.
CREATE TABLE payments (
  id int PRIMARY KEY, reference varchar(20) NOT NULL UNIQUE, booked_on date NOT NULL,
  amount_cents bigint NOT NULL, payee text NOT NULL);
INSERT INTO payments VALUES
  (1, 'INV-1000', '2026-02-27', 5000, 'Amsel GmbH'),
  (2, 'INV-1001', '2026-03-02', 125000, 'Amsel GmbH'),
  (3, 'INV-1002', '2026-03-05', -4990, 'Büro Nord'),
  (4, 'INV-1003', '2026-03-13', 98000, 'Castell SA'),
  (5, 'INV-1004', '2026-03-17', -230050, 'Dahl AS'),
  (6, 'INV-1005', '2026-03-24', 1875, 'Eiche KG'),
  (7, 'INV-1006', '2026-03-31', 64000, 'Castell SA');
