import { z } from 'zod';

/** The options of DuckDB's CREATE SECRET. */
export type Secret = { type: string } & Record<string, string | number | boolean | string[] | Record<string, string>>;

export const secretSetting = z
  .object({ type: z.string().min(1, 'expected some text').describe('s3, gcs, r2, azure, http and so on.') })
  .catchall(z.union([z.string(), z.number(), z.boolean(), z.array(z.string()), z.record(z.string(), z.string())]));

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
