{{ config(materialized='table') }}

select carrier, avg(delay_minutes) as mean_delay, rank() over (order by avg(delay_minutes)) as place
from {{ ref('stg_flights') }}
group by carrier
