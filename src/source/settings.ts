/** The options of DuckDB's CREATE SECRET. */
export type Secret = { type: string } & Record<string, string | number | boolean | string[] | Record<string, string>>;

export interface LakeSettings {
  /** What follows `ducklake:` in ATTACH. The prefix is allowed. */
  catalog: string;
  /** What a relative catalog file is relative to. The default is the working folder. */
  baseFolder?: string;
  metadataSchema?: string;
  /** Replaces the catalog's own `data_path`. */
  dataPath?: string;
  secrets?: Secret[];
  /** For a Quack catalog. A secret of the type `quack` can give the token too. */
  quack?: { token?: string; disableSsl?: boolean };
}

/** Selects tables by name, in any case. Of the rules that match a table, later ones win. */
export interface TableRule {
  /** `schema.table`, or `table` in any schema. `*` and `?` are wildcards; double quotes make a part literal. */
  match: string;
  key?: string[];
  excludeColumns?: string[];
  skip?: boolean;
  /** Where the rule was written, such as `lakewake.yaml:12`, for messages. */
  origin?: string;
}
