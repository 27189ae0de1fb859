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
  /** How long the catalog or the object store may be silent. */
  timeoutMs?: number;
  /** For a Quack catalog. A secret of the type `quack` can give the token too. */
  quack?: { token?: string; disableSsl?: boolean };
  /** Set if credentials may come from files. It gives these settings as the files now have them. */
  current?: () => LakeSettings;
}

/** The settings to log in with now. */
export function currentLake(settings: LakeSettings): LakeSettings {
  const { catalog, secrets, quack } = settings.current?.() ?? settings;
  return { ...settings, catalog, secrets, quack };
}
