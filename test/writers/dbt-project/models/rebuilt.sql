{{ config(materialized='table') }}
{{ orders() }}
