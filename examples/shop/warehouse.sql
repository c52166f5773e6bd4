-- The shop's own tables, and the empty copies of them that Airflow loads.
create schema shop;
create table shop.customers (customer_id int, name text, email text);
create table shop.orders (order_id int, customer_id int, status text, currency text);
create table shop.order_items (line_id int, order_id int, sku text, quantity text, ordered_at timestamptz default now());
create table shop.fx_rates (currency text, rate numeric);

insert into shop.customers values (1, 'Ada', 'ada@example.com'), (2, 'Bo', 'bo@example.com');
insert into shop.orders values (1, 1, 'paid', 'EUR'), (2, 2, 'shipped', 'USD');
insert into shop.order_items values (1, 1, 'MUG', '2'), (2, 1, 'TEE', '1'), (3, 2, 'MUG', '4');
insert into shop.fx_rates values ('EUR', 1), ('USD', 0.9);

create schema raw;
create table raw.customers (like shop.customers, loaded_at timestamptz);
create table raw.orders (like shop.orders, loaded_at timestamptz);
create table raw.order_items (like shop.order_items, loaded_at timestamptz);
create table raw.fx_rates (like shop.fx_rates, loaded_at timestamptz);

-- What the gated DAGs publish, with yesterday's good rows. Each load goes to a _next table first.
create schema published;
create table published.orders as select * from shop.orders;
create table published.orders_next (like published.orders);
create table published.customers as select * from shop.customers;
create table published.customers_next (like published.customers);
create table published.payouts (lines bigint, paid_at timestamptz);

-- The tables of the DAGs that do without dbt, in a group for each file.
create schema reports;

create table raw.stock (sku text, units int);
create table reports.low_stock (like raw.stock);
insert into raw.stock values ('MUG', 25), ('TEE', 4);

create table shop.sales (day date, store text, amount text);
create table raw.sales (day date, store text, amount int);
create table reports.daily_sales (day date, amount int);
create table reports.commissions (day date, store text, amount int);

create table shop.visits (day date, visitors text);
create table raw.visits (day date, visitors int);

create table shop.berlin_returns (return_id, sku) as values (101, 'MUG'), (102, 'TEE');
create table shop.lisbon_returns (return_id, sku) as values (201, 'TEE');
create table shop.oslo_returns (return_id, sku) as values (301, 'MUG');
create table raw.returns (day date, return_id int, sku text not null);
create table reports.returns_by_sku (sku text, returns int);

create table shop.payments (payment_id int, amount text);
create table raw.payments (payment_id int, amount int);
create table reports.balances (day date, amount int);
insert into shop.payments values (1, '30'), (2, '12');

create table shop.page_views (sku text);
create table reports.popular_products (sku text, views int);
insert into shop.page_views values ('MUG'), ('TEE'), ('MUG');

create table shop.reviews (sku text, stars int);
create table raw.reviews (like shop.reviews);
create table reports.review_counts (counted_at timestamptz, reviews int);
create table reports.ratings (sku text, stars numeric);
insert into shop.reviews values ('MUG', 5), ('TEE', 2);
