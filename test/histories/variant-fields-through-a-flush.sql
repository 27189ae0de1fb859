-- Parquet sorts the fields of a VARIANT's object. A row's image must be the same text before and after.
CREATE TABLE t AS SELECT 1 AS id, {b: 'x', a: 1}::VARIANT AS v; -- c=1
CALL ducklake_flush_inlined_data('lake');
DELETE FROM t; -- d=1
