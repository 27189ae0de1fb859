import { z } from 'zod';
import { secretSetting } from '../../source/settings.js';
import { flag, oneOrMany } from '../../util/setting-types.js';
import { mirrorSettings } from '../attached/settings.js';
import type { SinkPlace } from '../sink-type.js';

const text = z.string().min(1);

export const ducklakeSettings = z.strictObject({
  type: z.literal('ducklake'),
  catalog: text.describe('What follows ducklake: in ATTACH: postgres:…, sqlite:FILE or a DuckDB file.'),
  data_path: text
    .optional()
    .describe("Where its files go. Default: its catalog's, or for a new catalog file, FILE.files."),
  metadata_schema: text.optional().describe('The schema that holds its ducklake_* tables.'),
  secrets: oneOrMany(secretSetting).optional().describe("The options of DuckDB's CREATE SECRET, for its data path."),
  encrypted: flag.optional().describe('Whether a new lake encrypts its files. Default: as the lake that is read.'),
  ...mirrorSettings,
});

export type LakeOptions = z.output<typeof ducklakeSettings> & Pick<SinkPlace, 'baseFolder'>;
