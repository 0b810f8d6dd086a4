-- The database as Debezium's snapshot finds it.
CREATE EXTENSION hstore;

CREATE TABLE customers (
  id int PRIMARY KEY, region text NOT NULL, name text, tier text DEFAULT 'free', active boolean, small smallint, big bigint,
  ratio float8, price numeric(12,2), wide numeric(38,10), loose numeric, born date, opens time, paid timestamp(3), made timestamp,
  zoned timestamptz, seen timestamp(3), uid uuid, photo bytea, doc jsonb, tags text[], scores int[], attrs hstore
);
INSERT INTO customers VALUES
  (1, 'eu', 'Zoë 東 😀', 'paid', true, -32768, 9223372036854775807, 0.1, 19.99, 1234567890123456789012345678.0123456789, 1.5,
   '1969-12-31', '23:59:59.999999', '2026-01-02 03:04:05.678', '1900-01-02 03:04:05.678901', '2026-01-02 03:04:05.678901+05:30',
   '2026-01-02 03:04:05.678', '01234567-89ab-cdef-0123-456789abcdef', '\x00ff80', '{"a": [1, null]}', '{a,NULL,"b c"}', '{1,-2}', 'k=>v'),
  -- The base64 of this price is "1234".
  (2, 'eu', '', 'free', false, 0, -9223372036854775808, -1e300, -26588.24, -0.0000000001, -12345678901234567890.123,
   'infinity', '00:00', 'infinity', 'infinity', 'infinity', '1969-12-31 23:59:59.999', NULL, '', '"x"', '{}', '{}', ''),
  (3, 'us', NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0,
   '-infinity', NULL, '-infinity', '-infinity', '-infinity', NULL, NULL, NULL, NULL, NULL, NULL, NULL);

CREATE TABLE orders (id int PRIMARY KEY, region text NOT NULL, name text);
INSERT INTO orders SELECT n, 'eu', 'truncated' FROM generate_series(1, 9) n;

CREATE TABLE documents (
  id int PRIMARY KEY, name text, notes text, photo bytea, doc jsonb, attrs hstore, tags text[], scores int[], bigs bigint[], uids uuid[]
);
ALTER TABLE documents ALTER notes SET STORAGE EXTERNAL, ALTER photo SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL,
  ALTER attrs SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL, ALTER scores SET STORAGE EXTERNAL,
  ALTER bigs SET STORAGE EXTERNAL, ALTER uids SET STORAGE EXTERNAL;
INSERT INTO documents
SELECT n, 'new', long, long::bytea, to_jsonb(long), hstore('k', long), ARRAY[long], array_fill(n, '{900}'), array_fill(n, '{900}'),
  array_fill(gen_random_uuid(), '{300}')
FROM generate_series(1, 3) n, repeat('x', 4000) long;
