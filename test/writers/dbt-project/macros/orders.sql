{# Version 2 lacks 5 of the 1,000 orders, changes 10 and adds 20. #}
{% macro orders() %}
{% set later = var('version') == 2 %}
SELECT
  id,
  'customer ' || id % 50 AS customer,
  CAST(id / 4 {% if later %} + if(id BETWEEN 100 AND 109, 1, 0) {% endif %} AS DECIMAL(12, 2)) AS total,
  DATE '2024-01-01' + CAST(id AS INTEGER) AS ordered_on
FROM range({{ '5, 1020' if later else '1000' }}) orders(id)
{% endmacro %}
