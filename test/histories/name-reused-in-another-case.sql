-- DuckDB takes "orders" and "Orders" for one name.
CREATE TABLE orders (id INTEGER, v VARCHAR);
INSERT INTO orders VALUES (1, 'old'); -- c=1
/* unseen */ ALTER TABLE orders RENAME TO orders_old;
/* unseen */ CREATE TABLE Orders (id INTEGER, v VARCHAR);
INSERT INTO Orders VALUES (2, 'new'); -- c=2 d=1
ALTER TABLE orders_old RENAME TO Archive; -- c=1 d=1
