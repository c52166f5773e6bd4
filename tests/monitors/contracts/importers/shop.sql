CREATE SCHEMA raw;
CREATE TABLE raw.crm_customers (id integer, email text);
INSERT INTO raw.crm_customers VALUES (1, 'a@example.com'), (2, NULL), (3, NULL), (NULL, 'b@example.com');
CREATE TABLE countries (code text);
INSERT INTO countries VALUES ('NO'), ('DE');
CREATE TABLE orders (
    id integer, customer_id integer, country text, status text, priority integer, coupon text, paid boolean
);
INSERT INTO orders VALUES
    (1, 1, 'NO', 'paid', 1, NULL, true),
    (2, 2, 'DE', 'won''t pay', 2, NULL, false),
    (3, NULL, 'FR', NULL, 2, 'A', NULL),
    (4, 9, 'FR', 'lost', 2, 'B', true),
    (5, 3, NULL, 'lost', 2, 'B', true),
    (6, 3, 'NO', 'lost', 3, 'B', true)
