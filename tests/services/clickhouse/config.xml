<!-- The server's settings and its logins, which clickhouse-local can take only from a file. -->
<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <path>data/</path>
  <users_config>config.xml</users_config>
  <!-- As in the configuration that a server comes with. -->
  <access_control_improvements>
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
    <users_without_row_policies_can_read_rows>true</users_without_row_policies_can_read_rows>
  </access_control_improvements>

  <profiles>
    <default><max_threads>1</max_threads></default>
    <reader><readonly>2</readonly></reader>
    <locked><readonly>1</readonly></locked>
    <!-- Under these, answers would be cut short or spelled in other ways. -->
    <careless>
      <max_result_rows>1000</max_result_rows>
      <result_overflow_mode>break</result_overflow_mode>
      <limit>2</limit>
      <count_distinct_implementation>uniq</count_distinct_implementation>
      <output_format_decimal_trailing_zeros>1</output_format_decimal_trailing_zeros>
      <session_timezone>America/New_York</session_timezone>
    </careless>
  </profiles>

  <users>
    <!-- It opens the port, and may do nothing else. -->
    <default>
      <password/>
      <grants>
        <query>GRANT SYSTEM LISTEN ON *.*</query>
        <query>GRANT SELECT ON system.numbers</query>
      </grants>
    </default>
    <concord><password from_env="PASSWORD"/></concord>
    <locked><password from_env="PASSWORD"/><profile>locked</profile></locked>
    <careless><password from_env="PASSWORD"/><profile>careless</profile></careless>
    <!-- It has the manual's least grants. -->
    <reader>
      <password from_env="PASSWORD"/>
      <profile>reader</profile>
      <grants>
        <query>GRANT SELECT ON concord_test_*.*</query>
      </grants>
    </reader>
    <!-- It is shown only some columns of one table, and only some rows of another. -->
    <restricted>
      <password from_env="PASSWORD"/>
      <profile>reader</profile>
      <grants>
        <query>GRANT SELECT(id) ON restricted.some_columns</query>
        <query>GRANT SELECT ON restricted.some_rows</query>
        <query>GRANT SHOW ROW POLICIES ON restricted.*</query>
      </grants>
      <databases>
        <restricted><some_rows><filter>id = 1</filter></some_rows></restricted>
      </databases>
    </restricted>
  </users>
</clickhouse>
