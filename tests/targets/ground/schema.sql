create table orders (id integer primary key, customer text, cents integer);
insert into orders select n, 'customer ' || n % 97, 500 + n from generate_series(1, 1000) n;

create table stock (id integer primary key, copies integer);
insert into stock values (1, 10);

-- Waits for a row that is locked for good, and gives up after `ms`.
create function reserve_stock(ms integer) returns boolean language plpgsql as $$
begin
    perform set_config('lock_timeout', greatest(ms, 1)::text, true);
    perform from stock where id = 1 for share;
    return true;
exception when lock_not_available then
    return false;
end $$;

-- A prepared transaction keeps its locks with no session behind it.
begin;
update stock set copies = 9 where id = 1;
prepare transaction 'stocktaking';
