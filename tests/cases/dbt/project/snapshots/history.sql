{% snapshot customer_history %}
{{ config(unique_key='customer_id', strategy='check', check_cols='all') }}
select * from {{ ref('customers') }}
{% endsnapshot %}

{# Every target writes to this one table. #}
{% snapshot country_history %}
{{ config(target_schema='history', unique_key='name', strategy='check', check_cols='all') }}
select * from {{ ref('countries') }}
{% endsnapshot %}
