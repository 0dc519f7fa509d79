{{ config(materialized='table') }}

select
    flights.day,
    airports.airport,
    count(*) as flights,
    count(*) filter (where flights.cancelled) as cancelled,
    avg(flights.delay_minutes) as mean_delay
from {{ ref('stg_flights') }} as flights
left join {{ ref('airports') }} as airports on airports.code = flights.origin
group by all
