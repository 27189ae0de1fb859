shop:
  target: lake
  outputs:
    lake:
      type: duckdb
      threads: 1
      database: lake
      config_options:
        autoinstall_known_extensions: false
      attach:
        - path: ducklake:sqlite:lake.sqlite
          alias: lake
          is_ducklake: true
          options:
            data_path: "{{ env_var('LAKE_DATA_PATH') }}"
