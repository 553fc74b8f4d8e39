{% macro customer_name(id) %}{{ prefix() }} || {{ id }}{% endmacro %}
