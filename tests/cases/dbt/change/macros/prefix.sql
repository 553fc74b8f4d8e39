{% macro prefix() %}'customer' || ' '{% endmacro %}
