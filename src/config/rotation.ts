import type { LakeSettings } from '../source/settings.js';
import type { Draft, Path } from './draft.js';
import type { ReferencedFiles } from './referenced-files.js';
import { rotatingDriver } from './rotating-driver.js';
import type { Settings } from './settings.js';

const CREDENTIAL_NAME =
  /^(?:user(?:name)?|ca|cert)$|secret$|pass(?:word|phrase)|token(?!_url)|(?:^|_)key(?:_id)?$|connection_string|headers/i;
/** In a URL, in its parameters, or among libpq's keywords. */
const CREDENTIALS_IN_TEXT =
  /(?<=:\/\/)[^/]*@|[?&](?:user|(?:ssl)?password)=[^&]*|\b(?:user|(?:ssl)?password)\s*=\s*(?:'(?:\\.|[^'\\])*'|\S*)/g;

export interface Built {
  draft: Draft;
  settings: Settings;
}

function withoutCredentials(draft: Draft, path: Path): string {
  return JSON.stringify(draft.get(path), (name, value: unknown) => {
    if (CREDENTIAL_NAME.test(name)) return undefined;
    return typeof value === 'string' ? value.replace(CREDENTIALS_IN_TEXT, '') : value;
  });
}

/**
 * Settings whose lake and sinks log in with what the referenced files hold at that time. `rebuild` fills in the same
 * text again. A file that changes more than credentials waits for a reload, so that it cannot redirect a sink.
 */
export function withRotation(first: Built, files: ReferencedFiles, rebuild: () => Built): Settings {
  if (files.isEmpty) return first.settings;
  let latest = first;
  const following = <Part>(path: Path, pick: (settings: Settings) => Part): (() => Part) => {
    let part = pick(first.settings);
    return () => {
      try {
        if (files.refresh()) latest = rebuild();
      } catch {
        // The last good credentials may still work, and a refusal is reported where it happens.
      }
      if (withoutCredentials(latest.draft, path) === withoutCredentials(first.draft, path))
        part = pick(latest.settings);
      return part;
    };
  };
  const current: () => LakeSettings = following(['lake'], ({ lake }) => lake);
  const sinks = first.settings.sinks.map((sink, index) => {
    const driver = following(['sinks', sink.name], (settings) => settings.sinks[index]!.driver);
    return { ...sink, driver: rotatingDriver(driver) };
  });
  return { ...first.settings, lake: { ...first.settings.lake, current }, sinks };
}
