{% macro prefix() %}'customer '{% endmacro %}
