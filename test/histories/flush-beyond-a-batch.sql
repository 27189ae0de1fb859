-- A late reader's batch ends at the new table. By then the inlined rows before it lie in a file of a later snapshot.
CREATE TABLE t (id INTEGER, v INTEGER);
INSERT INTO t VALUES (1, 0); -- c=1
INSERT INTO t VALUES (2, 0); -- c=1
CREATE TABLE other (id INTEGER);
UPDATE t SET v = 1 WHERE id = 1; -- u=1
CALL ducklake_flush_inlined_data('lake');
