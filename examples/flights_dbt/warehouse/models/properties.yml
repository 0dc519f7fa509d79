sources:
  - name: raw
    tables:
      - name: flights

models:
  - name: stg_flights
    description: One row for each scheduled flight.
    columns:
      - name: flight_id
        data_tests: [unique]

  - name: daily_delays
    description: Flights, cancellations and the mean delay, by day and airport.
    config:
      meta:
        owner: operations
    columns:
      - name: airport
        data_tests: [not_null]

  - name: carrier_ranking
    description: Carriers, the most punctual first.
    config:
      meta:
        headwater:
          max_lag: 1h
