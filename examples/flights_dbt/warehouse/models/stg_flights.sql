select
    concat_ws('-', year, month, day, carrier, flight, origin) as flight_id,
    make_date(year, month, day) as day,
    carrier,
    origin,
    dep_delay as delay_minutes,
    dep_time is null as cancelled
from {{ source('raw', 'flights') }}
